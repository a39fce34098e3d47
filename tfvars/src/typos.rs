//! Tells a misspelt variable from one that is meant for something else.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use crate::schema::Schema;

pub struct Typos {
    /// Folders of flows, whose variables may stand in a file that several flows share.
    folders: Vec<PathBuf>,
    library: Option<PathBuf>,
    /// Read only when a name looks misspelt.
    of_other_flows: OnceCell<HashSet<String>>,
}

impl Typos {
    pub fn new(folders: Vec<PathBuf>, library: Option<PathBuf>) -> Self {
        Self { folders, library, of_other_flows: OnceCell::new() }
    }

    /// The variable that the undeclared `name` is a slip for.
    pub fn meant<'a>(&self, schema: &'a Schema, name: &str) -> Option<&'a str> {
        let known = schema.variables.iter().map(|(known, _)| known.as_str());
        let nearest = known.filter(|known| is_slip(name, known)).min_by_key(|known| distance(name, known))?;
        (!self.is_another_flows(name)).then_some(nearest)
    }

    pub fn is_another_flows(&self, name: &str) -> bool {
        self.of_other_flows.get_or_init(|| self.read_other_flows()).contains(name)
    }

    fn read_other_flows(&self) -> HashSet<String> {
        let flows = self.folders.iter().chain(&self.library).flat_map(fs::read_dir).flatten().flatten();
        let schemas = flows.flat_map(|flow| Schema::load(&flow.path().join("variables.json"), self.library.as_deref()));
        schemas.flat_map(|schema| schema.variables).map(|(name, _)| name).collect()
    }
}

/// In a short name, two wrong letters make another word.
fn is_slip(typed: &str, known: &str) -> bool {
    let most = if known.len() < 10 { 1 } else { 2 };
    distance(typed, known) <= most
}

fn distance(typed: &str, known: &str) -> usize {
    let letters = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    strsim::osa_distance(&letters(typed), &letters(known))
}
