//! OpenTofu ends a heredoc at a line that holds only its marker. Our parser ends it at any line that starts with it.

/// Stands before such a line's first word while the text is parsed. Unicode keeps this character out of all text.
const SHIELD: char = '\u{fdd0}';

/// The text with those lines hidden from the parser, unless a heredoc has no end that OpenTofu would accept.
pub fn shield(text: &str) -> Option<String> {
    let mut shielded = String::new();
    let mut open = None;
    for line in text.split_inclusive('\n') {
        let start = shielded.len();
        shielded.push_str(line);
        match open {
            None => open = opened_by(line),
            Some(marker) if line.trim() == marker => open = None,
            Some(marker) if line.trim_start().starts_with(marker) => {
                let indent = line.len() - line.trim_start().len();
                shielded.insert(start + indent, SHIELD);
            }
            Some(_) => {}
        }
    }
    open.is_none().then_some(shielded)
}

pub fn unshield(text: &str) -> String {
    text.replace(SHIELD, "")
}

/// The marker of the heredoc that starts at the end of this line.
fn opened_by(line: &str) -> Option<&str> {
    let (before, after) = line.trim_end().rsplit_once("<<")?;
    let marker = after.strip_prefix('-').unwrap_or(after);
    let is_a_name = !marker.is_empty() && marker.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let after_the_strings = before.rsplit('"').next().unwrap_or_default();
    let is_a_comment = after_the_strings.contains('#') || after_the_strings.contains("//");
    (is_a_name && !is_a_comment).then_some(marker)
}
