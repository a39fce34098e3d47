//! What the readers of HCL and of JSON both give.

use serde_json::Value;

/// One variable in a file. A value that cannot be worked out matters only if it is the one that wins.
pub struct Entry {
    pub name: String,
    pub line: usize,
    pub value: Result<Value, String>,
}
