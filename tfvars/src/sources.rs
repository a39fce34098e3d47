//! Gathers every assignment, in OpenTofu's order: the last one of a name wins.

use std::path::Path;
use std::{env, fs};

use anyhow::{Context, anyhow};
use pvepipe_record::ssh_keys;
use serde_json::Value;

use crate::entry::Entry;
use crate::module::{self, Choice};
use crate::text::{self, Flaw};
use crate::{hcl, json};

pub enum Argument {
    Var(String),
    File(String),
    /// It holds for every file, wherever it stands.
    Module(String),
}

impl Argument {
    pub fn read_list(path: &Path) -> anyhow::Result<Vec<Self>> {
        let bytes = text::read_bytes(path).map_err(|flaw| anyhow!("the list of arguments {}", flaw.cause))?;
        let list = String::from_utf8(bytes).context("a -var or a -var-file is not UTF-8")?;
        let parse = |item: &str| match item.split_once('=') {
            Some(("var", assignment)) => Ok(Self::Var(assignment.into())),
            Some(("var-file", file)) => Ok(Self::File(file.into())),
            Some(("module", name)) => Ok(Self::Module(name.into())),
            _ => Err(anyhow!("each of the --arguments must start with var=, var-file= or module=")),
        };
        list.split('\0').filter(|item| !item.is_empty()).map(parse).collect()
    }
}

pub struct Assignment {
    pub name: String,
    /// Where it was written, for messages.
    pub place: String,
    pub given: Given,
}

pub enum Given {
    /// Text, whose meaning depends on the variable's type; `None` if it is not UTF-8.
    Environment(Option<String>),
    Argument(String),
    File(Result<Value, String>),
}

#[derive(Debug)]
pub struct Message {
    pub place: String,
    pub text: String,
}

impl Message {
    pub fn new(place: &str, text: impl Into<String>) -> Self {
        Self { place: place.into(), text: text.into() }
    }
}

#[derive(Default)]
pub struct Sources {
    pub assignments: Vec<Assignment>,
    /// Sources that could not be read.
    pub errors: Vec<Message>,
    /// Files that were asked for by name, and hold nothing, as when the command that should have filled one failed.
    pub empty_files: Vec<Message>,
    /// The name that -module gives.
    module: Option<String>,
    has_read_a_module: bool,
}

pub fn collect(arguments: &[Argument]) -> Sources {
    let module = arguments.iter().rev().find_map(|argument| match argument {
        Argument::Module(name) => Some(name.clone()),
        _ => None,
    });
    let mut sources = Sources { module, ..Sources::default() };
    for (key, value) in env::vars_os() {
        let place = key.to_string_lossy().into_owned();
        if let Some(name) = place.strip_prefix("TF_VAR_").map(str::to_owned) {
            sources.assignments.push(Assignment { name, place, given: Given::Environment(value.into_string().ok()) });
        }
    }
    let automatic = automatic_files();
    automatic.iter().for_each(|file| sources.add_file(file, true));
    for argument in arguments {
        match argument {
            Argument::Var(assignment) => sources.add_var(assignment),
            Argument::File(file) => sources.add_file(file, file == "/dev/null" || automatic.contains(file)),
            Argument::Module(_) => {}
        }
    }
    if sources.module.is_some() && !sources.has_read_a_module && sources.errors.is_empty() {
        sources.errors.push(Message::new("-module", "no file has a module block: name one, as in -var-file main.tf"));
    }
    sources
}

fn automatic_files() -> Vec<String> {
    let names = fs::read_dir(".").into_iter().flatten().flatten();
    let mut automatic: Vec<_> = names
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .filter(|name| name.ends_with(".auto.tfvars") || name.ends_with(".auto.tfvars.json"))
        // Emacs's lock files and macOS's resource forks carry the name of the file that they belong to.
        .filter(|name| !name.starts_with(".#") && !name.starts_with("._"))
        .collect();
    automatic.sort();
    let fixed = ["terraform.tfvars", "terraform.tfvars.json"].map(String::from);
    fixed.into_iter().filter(|name| Path::new(name).symlink_metadata().is_ok()).chain(automatic).collect()
}

impl Sources {
    fn add_var(&mut self, assignment: &str) {
        // What stands before the `=` is repeated in messages, so it must not be the first half of a token or a key.
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        match assignment.split_once('=').filter(|(name, _)| is_name(name)) {
            Some((name, value)) => self.assignments.push(Assignment {
                name: name.into(),
                place: "-var".into(),
                given: Given::Argument(value.into()),
            }),
            None => self.errors.push(Message::new("-var", "write it as NAME=VALUE, with no space around the =")),
        }
    }

    fn add_file(&mut self, file: &str, may_be_empty: bool) {
        let text = text::read(Path::new(file));
        if !may_be_empty && text.as_ref().is_ok_and(|text| text.trim().is_empty()) {
            let cause = "is empty: did the command that writes it fail? For no variables, put a comment or {} in it";
            self.empty_files.push(Message::new(file, cause));
            return;
        }
        match text.and_then(|text| self.parse(file, &text)) {
            Ok(entries) => self.assignments.extend(entries.into_iter().map(|entry| Assignment {
                name: entry.name,
                place: format!("{file}:{}", entry.line),
                given: Given::File(entry.value),
            })),
            Err(flaw) => self.errors.push(Message::new(&flaw.place(file), flaw.cause)),
        }
    }

    /// A pipe has no telling name, so the text decides. No HCL file starts with a brace.
    fn parse(&mut self, file: &str, text: &str) -> Result<Vec<Entry>, Flaw> {
        refuse_what_is_no_variables_file(text)?;
        if file.ends_with(".json") || text.trim_start().starts_with('{') {
            return json::entries(text);
        }
        let (body, text) = hcl::body(text)?;
        if !body.has_blocks("module") {
            return hcl::entries(&body, &text);
        }
        self.has_read_a_module = true;
        let is_set = |name: &str| self.assignments.iter().any(|assignment| assignment.name == name);
        module::entries(&body, &text, Choice { name: self.module.as_deref(), is_set: &is_set })
    }
}

fn refuse_what_is_no_variables_file(text: &str) -> Result<(), Flaw> {
    if let Some(offset) = text.find("ENC[AES256_GCM,") {
        let line = text::line_at(text.as_bytes(), offset);
        return Err(Flaw::at(line, "is still encrypted: pass it as -var-file <(sops -d FILE)"));
    }
    if text.starts_with("-----BEGIN") && ssh_keys::is_private(text) {
        return Err(Flaw::at(1, "is a private key, not a variables file"));
    }
    Ok(())
}
