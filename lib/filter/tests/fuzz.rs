//! The splitter of stdin against serde's own reading of the same bytes, and the record against arbitrary JSON.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pvepipe_filter::input::Objects;
use pvepipe_record::Record;
use serde_json::{Value, json};

const WHOLE: &str = r#"[{"name":"a","meta":["]",{"é":"}\""}]}, {"cores":2}] {"nics":[{"address":"10.0.0.1/24"}],"disks":[{"interface":"scsi1"}]}"#;

/// The objects that serde finds, if the bytes are JSON at all.
fn by_serde(bytes: &[u8]) -> Option<Vec<Value>> {
    let values: Vec<Value> = serde_json::Deserializer::from_slice(bytes).into_iter().collect::<Result<_, _>>().ok()?;
    let flat: Vec<_> =
        values.into_iter().flat_map(|value| value.as_array().cloned().unwrap_or_else(|| vec![value])).collect();
    flat.iter().all(Value::is_object).then_some(flat)
}

fn field() -> impl Strategy<Value = Value> {
    let key = "name|vmid|template|image|url|path|disks|interface|mount|nics|address|cloud_init|ssh_keys|options|vmid_range|min|max|ssh_endpoint";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i32>().prop_map(Value::from),
        "(https://|scsi|dhcp|[0-9./:é\\[\\]-]|\\.gz){0,6}".prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..2).prop_map(Value::from),
            prop::collection::btree_map(key, inner, 0..3).prop_map(|map| json!(map))
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn damaged_input_is_read_as_serde_reads_it_or_refused(edits in prop::collection::vec((0..WHOLE.len(), prop::sample::select(&b"[]{},\"\\ 1\xff"[..])), 0..3), end in 0..=2 * WHOLE.len()) {
        let mut bytes = WHOLE.as_bytes().to_vec();
        edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        bytes.truncate(end);
        let ours: Option<Vec<_>> = Objects::new(&bytes[..]).map(|object| object.ok().map(Value::Object)).collect();
        // A comma before an array's end is the one thing that we forgive.
        prop_assume!(!String::from_utf8_lossy(&bytes).replace(' ', "").contains(",]"));
        prop_assert_eq!(ours, by_serde(&bytes));
    }

    #[test]
    fn a_record_that_is_accepted_is_accepted_again_as_it_is_written(value in field()) {
        if let Some(Ok(record)) = value.as_object().map(Record::from_json) {
            let written = json!(record);
            prop_assert_eq!(Record::from_json(written.as_object().unwrap()).map(|again| (again.first_boot_hash(), again.label())), Ok((record.first_boot_hash(), record.label())));
        }
    }
}
