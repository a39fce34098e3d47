//! Text as editors save it.

/// The same text as a Unix editor would have saved it. `first_boot_hash` rests on this, so it never changes.
pub fn without_bom_and_cr(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}
