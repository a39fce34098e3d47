//! The files in which people describe their VMs: JSON or YAML, as records or as `defaults` and `vms`.
//!
//! What leaves here is plain records, so no other tool knows of these forms.

mod defaults;
mod lines;
mod named_files;
mod paths;
mod text;
mod yaml;

use std::fs::File;

use anyhow::{anyhow, bail};
use pvepipe_filter::input::Objects;
use pvepipe_record::{Failure, Record};
use serde_json::Value;

use self::defaults::Fleet;
use self::lines::Lines;
use self::paths::Folder;
use crate::batch::{self, Batch, Object};

/// Adds the records of a file, or of stdin for `-`, each changed by `edit` first. Gives whether it was blank.
pub fn read(batch: &mut Batch, file: &str, edit: impl Fn(&mut Object)) -> anyhow::Result<bool> {
    let (name, source) = batch::open(file)?;
    let mut reader = Reader { batch, name, folder: Folder::of(file), edit: &edit };
    if is_yaml(file) {
        let documents = yaml::read(source).map_err(|cause| anyhow!("{name}: {cause}"))?;
        let is_blank = documents.is_empty();
        for (document, lines) in documents {
            reader.add_yaml(document, &lines)?;
        }
        return Ok(is_blank);
    }
    let mut objects = Objects::new(source);
    for object in objects.by_ref() {
        let object = object.map_err(|cause| anyhow!("{name}: {cause}"))?;
        if object.contains_key("pvepipe_plan") {
            anyhow::bail!("{name} is a saved plan: to carry it out, use `apply -plan {name}`");
        } else if Fleet::is_meant(&object) {
            reader.add_fleet(object, &lines_of_json(file))?;
        } else {
            reader.add_plain(object)?;
        }
    }
    Ok(objects.is_blank())
}

fn is_yaml(file: &str) -> bool {
    let name = file.to_ascii_lowercase();
    name.ends_with(".yaml") || name.ends_with(".yml")
}

/// The JSON parser keeps no lines, but JSON is YAML too. A pipe cannot be read twice, so it has none.
fn lines_of_json(file: &str) -> Lines {
    let source = paths::is_in_a_folder(file).then(|| File::open(file).ok()).flatten();
    let documents = source.and_then(|source| yaml::read(source).ok());
    documents.into_iter().flatten().map(|(_, lines)| lines).next().unwrap_or_default()
}

struct Reader<'a> {
    batch: &'a mut Batch,
    name: &'a str,
    folder: Folder,
    edit: &'a dyn Fn(&mut Object),
}

impl Reader<'_> {
    fn add_yaml(&mut self, document: Value, lines: &Lines) -> anyhow::Result<()> {
        match document {
            Value::Object(object) if Fleet::is_meant(&object) => self.add_fleet(object, lines),
            Value::Array(vms) => {
                vms.into_iter().enumerate().try_for_each(|(index, vm)| self.add_vm(vm, &format!("[{index}]"), lines))
            }
            vm => self.add_vm(vm, "", lines),
        }
    }

    fn add_fleet(&mut self, object: Object, lines: &Lines) -> anyhow::Result<()> {
        let fleet =
            Fleet::new(object).map_err(|flaw| anyhow!("{}: {}", lines.place(self.name, &flaw.key), flaw.cause))?;
        fleet.vms().enumerate().try_for_each(|(index, vm)| self.add_vm(vm, &format!("vms[{index}]"), lines))
    }

    /// `at` is the VM's path in its document.
    fn add_vm(&mut self, vm: Value, at: &str, lines: &Lines) -> anyhow::Result<()> {
        let Value::Object(mut object) = vm else {
            bail!("{}: expected a VM, such as {{name: web1, node: pve1}}", lines.place(self.name, at));
        };
        let anchored = self.folder.anchor_images(&mut object);
        let checked = anchored.and_then(|()| self.complete(&mut object)).map_err(|failure| {
            let field = failure.message.split(": ").next().unwrap_or_default();
            let place = lines.place_of_field(self.name, at, field);
            with_advice_on_quotes(failure).context(place)
        });
        self.batch.add(self.name, object, checked)
    }

    /// A plain JSON record's image is found from the working folder, as by every other tool.
    fn add_plain(&mut self, mut object: Object) -> anyhow::Result<()> {
        let checked = self.complete(&mut object);
        self.batch.add(self.name, object, checked)
    }

    fn complete(&self, object: &mut Object) -> Result<Record, Failure> {
        (self.edit)(object);
        named_files::read_into(object, &self.folder)?;
        Record::from_json(object)
    }
}

/// YAML takes a bare `2024` for a number, and a cloud-config without a `|` for a map.
fn with_advice_on_quotes(failure: Failure) -> Failure {
    if failure.message.ends_with("expected a string") {
        failure.hint("put it in quotes; in YAML, text of several lines goes below a |")
    } else {
        failure
    }
}
