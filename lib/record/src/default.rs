//! Tells a value that is at its default, which a record's JSON leaves out.

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
