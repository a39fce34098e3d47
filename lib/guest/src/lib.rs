//! Reaches a record's guest through the system's ssh, whose own configuration and agent supply the key.

mod authorized_keys;
mod destination;

pub use authorized_keys::AuthorizedKeys;
pub use destination::Destination;
