//! The login user, in a cloud-config.

use pvepipe_record::names;
use serde_json::{Value, json};

/// The value of `user`. It renames the image's default user, who keeps that user's groups, shell and sudo rights.
pub fn user(name: &str) -> Value {
    // `useradd` fails where a group has the user's name, unless it is told to use that group. cloud-init makes the group
    // in an image that lacks it.
    if names::is_a_group(name) { json!({"name": name, "primary_group": name}) } else { json!({"name": name}) }
}
