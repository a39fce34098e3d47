//! Whatever text a cluster holds, reading it does not panic, and writing it back loses nothing.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pvepipe_decide::model::{Drive, Mark, Props, show_size, spelling, without_mark};

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn a_property_string_survives_a_round_trip(text in "(file=|[a-b=,:é ]){0,24}") {
        let props = Props::parse(&text, "file");
        prop_assume!(props.iter().all(|(_, value)| !value.is_empty() && value.trim() == value));
        prop_assert_eq!(Props::parse(&props.to_string(), "file"), props);
    }

    #[test]
    fn a_size_survives_a_round_trip(number in 1u64..5000, shift in 0u32..41) {
        prop_assert_eq!(Drive::parse(&format!("a:b,size={}", show_size(number << shift))).size(), Some(number << shift));
    }

    #[test]
    fn any_drive_line_is_either_a_disk_or_a_cd(text in "(file=|size=|media=cdrom|cloudinit|[0-9KGé:/.,=-]){0,12}") {
        let drive = Drive::parse(&text);
        let _ = (drive.size(), drive.storage(), drive.allocates_gib());
        prop_assert!(drive.is_cdrom() || !(drive.is_native_seed() || drive.is_iso_seed() || drive.is_empty_cdrom()));
    }

    #[test]
    fn a_setting_that_was_updated_needs_no_second_update(key in "agent|cpu|vga|hotplug|ostype", have in "[a-b01=,]{0,8}", wanted in "[a-b01]{1,3}(,[c-d]=[01])?") {
        let written = spelling::updated(&key, Some(&have), &wanted).unwrap_or(have);
        prop_assert_eq!(spelling::updated(&key, Some(&written), &wanted), None);
    }

    #[test]
    fn a_mark_is_found_below_any_text_and_takes_none_of_it(text in "(pvepipe:|1|vmid=100|phase=|[ \r\n=é#])*") {
        let mark = Mark::find("pvepipe:1 stack=s name=n vmid=100 phase=new", 100).unwrap().unwrap();
        let _ = Mark::find(&text, 100);
        let description = mark.written_below(&text);
        prop_assert_eq!(without_mark(&description), without_mark(&text));
        prop_assert_eq!(Mark::find(&description, 100), Ok(Some(mark)));
    }
}
