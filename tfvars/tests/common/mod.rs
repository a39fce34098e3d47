//! Runs tfvars in a folder of its own.
#![allow(dead_code)]

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Folder(TempDir);

#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new(variables: Value) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("schema", json!({"variables": variables}).to_string());
        folder
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::write(self.0.path().join(name), bytes).unwrap();
        self
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        self.run_with(&[], arguments)
    }

    pub fn run_with(&self, environment: &[(&str, &str)], arguments: &[&str]) -> Run {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tfvars"));
        self.finish(command.env_clear().envs(environment.iter().copied()).arg("schema").args(arguments))
    }

    /// Runs a bash script, in which `$0` is tfvars.
    pub fn bash(&self, script: &str) -> Run {
        self.finish(Command::new("bash").args(["-c", script, env!("CARGO_BIN_EXE_tfvars")]))
    }

    fn finish(&self, command: &mut Command) -> Run {
        let output = command.current_dir(self.0.path()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Run {
    #[track_caller]
    pub fn values(&self) -> Value {
        assert_eq!(self.status, Some(0), "{self:?}");
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn refused(&self, words: &[&str]) {
        assert_eq!((self.status, self.stdout.as_str()), (Some(1), ""), "{self:?}");
        for word in words {
            assert!(self.stderr.contains(word), "no {word:?} in {self:?}");
        }
    }
}

/// Gives one variable `x` of this type the value that `hcl` spells.
pub fn one(kind: &str, hcl: &str) -> Run {
    Folder::new(json!({"x": {"type": kind}})).write("terraform.tfvars", format!("x = {hcl}\n")).run(&[])
}
