//! Refuses a record for a field of its `cloud_init.qfence`.

use pvepipe_record::{Code, Failure};

pub fn invalid(field: &str, cause: impl std::fmt::Display) -> Failure {
    Failure::new(Code::InvalidRecord, format!("cloud_init.qfence.{field}: {cause}"))
}
