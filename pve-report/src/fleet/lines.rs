//! Where in its file each value of a document stands.

use std::collections::HashMap;

/// By path, such as `vms[0].cloud_init.user`. The document itself has the empty one.
#[derive(Default)]
pub struct Lines(HashMap<String, usize>);

impl Lines {
    /// The first line that is noted for a path stays: a key comes before its value.
    pub fn note(&mut self, path: &str, line: usize) {
        self.0.entry(path.into()).or_insert(line);
    }

    /// The file and the line, for a message. Where the line is not known, the path stands in.
    pub fn place(&self, file: &str, path: &str) -> String {
        match self.0.get(path) {
            Some(line) => format!("{file}: line {line}"),
            None => format!("{file}: {path}"),
        }
    }

    /// The place of a field of the VM at `vm`, in that VM or in the defaults; failing that, of what holds the field.
    pub fn place_of_field(&self, file: &str, vm: &str, field: &str) -> String {
        let holders = field.rmatch_indices(['.', '[']).map(|(end, _)| &field[..end]);
        let mut paths = [field].into_iter().chain(holders).flat_map(|field| [join(vm, field), join("defaults", field)]);
        let known = paths.find(|path| self.0.contains_key(path));
        self.place(file, known.as_deref().unwrap_or(vm))
    }
}

/// The path of a key in the map at `path`.
pub fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}
