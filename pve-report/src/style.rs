//! Colour, and text made safe for a terminal.

#[derive(Clone, Copy)]
pub enum Colour {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

#[derive(Clone, Copy)]
pub struct Style {
    pub colour: bool,
    /// The stages have just shown their errors in full.
    pub errors_shown: bool,
}

impl Style {
    pub fn paint(self, colour: Colour, text: &str) -> String {
        if self.colour { format!("\x1b[{}m{text}\x1b[0m", colour as u8) } else { text.into() }
    }
}

/// Text from a server or a guest, on one line, and unable to drive the terminal.
pub fn plain(text: &str) -> String {
    text.trim_end().replace('\n', "\\n").replace(char::is_control, " ")
}
