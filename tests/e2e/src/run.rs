//! What a shell command left.

use std::process::Output;

use serde_json::Value;

#[derive(Debug)]
pub struct Run {
    /// `None` after a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "stderr:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Exited 1, with this error code on a record.
    #[track_caller]
    pub fn fails(self, code: &str) -> Self {
        let run = self.exits(1);
        assert!(
            run.codes().iter().any(|has| has == code),
            "no {code} among {:?}; stderr:\n{}",
            run.codes(),
            run.stderr
        );
        run
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in stderr:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn records(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("no record: {line}")))
            .collect()
    }

    /// The code of every problem on every record.
    pub fn codes(&self) -> Vec<String> {
        let errors = self.records().into_iter().map(|record| record["status"]["error"].clone());
        let problems = errors.flat_map(|error| [vec![error.clone()], list(&error["more"])].concat());
        problems.filter_map(|problem| problem["code"].as_str().map(str::to_owned)).collect()
    }

    pub fn changes(&self) -> Vec<Value> {
        self.records().iter().flat_map(|record| list(&record["status"]["changes"])).collect()
    }

    pub fn notes(&self) -> Vec<Value> {
        self.records().iter().flat_map(|record| list(&record["status"]["notes"])).collect()
    }

    /// The notes but the one that every VM with a seed on `local` has.
    pub fn notes_beyond_the_tie(&self) -> Vec<Value> {
        self.notes().into_iter().filter(|note| note["code"] != "tied_to_node").collect()
    }

    /// Has a note about a setting, with this text in its message.
    #[track_caller]
    pub fn notes_that(self, setting: &str, text: &str) -> Self {
        let is_it = |note: &Value| note["setting"] == setting && note["message"].as_str().unwrap().contains(text);
        assert!(self.notes().iter().any(is_it), "no note on {setting} says {text:?}: {:#?}", self.notes());
        self
    }

    /// The first note about a setting.
    #[track_caller]
    pub fn note(&self, setting: &str) -> Value {
        let notes = self.notes();
        notes
            .iter()
            .find(|note| note["setting"] == setting)
            .unwrap_or_else(|| panic!("no note on {setting}: {notes:#?}"))
            .clone()
    }
}

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}
