//! Turns the lines that several stages write to one stderr into one live line for each VM.

use std::collections::BTreeMap;
use std::io::{self, BufRead, IsTerminal, Read};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use pvepipe_filter::say;
use pvepipe_record::names;

use crate::style::{Colour, Style, plain};

/// More would not fit a screen; the VM that has been silent for longest gives up its line.
const MAX_LIVE_LINES: usize = 16;
const MAX_LINE_BYTES: u64 = 64 << 10;
const LEVELS: [(&str, Colour); 4] =
    [("error: ", Colour::Red), ("warning: ", Colour::Yellow), ("hint: ", Colour::Cyan), ("api: ", Colour::Dim)];

#[derive(Debug, PartialEq)]
enum Line<'a> {
    /// Holds until the next news of the same subject.
    News { subject: &'a str, text: &'a str },
    /// Stays on the screen: errors, warnings, hints, and whatever else a stage printed.
    Lasting,
}

/// A tool's line is `TOOL: SUBJECT: [LEVEL: ]TEXT`.
fn classify(line: &str) -> Line<'_> {
    let is_tool = |tool: &str| tool.split(' ').count() <= 2 && tool.split(' ').all(|w| names::identifier(w).is_ok());
    let has_level = |text: &str| LEVELS.iter().any(|(level, _)| text.starts_with(level));
    let parts = line.split_once(": ").filter(|(tool, rest)| is_tool(tool) && !has_level(rest));
    match parts.and_then(|(tool, rest)| Some((tool, rest.split_once(": ")?))) {
        Some((tool, (subject, text))) if is_ours(tool) && names::identifier(subject).is_ok() && !has_level(text) => {
            Line::News { subject, text }
        }
        _ => Line::Lasting,
    }
}

/// Another program's `ssh: host: Connection refused` has the same shape, and must not vanish.
fn is_ours(tool: &str) -> bool {
    tool.starts_with("pve-") || tool.starts_with("virt-vm")
}

fn coloured(line: &str, style: Style) -> String {
    let found = LEVELS.iter().filter_map(|&(level, colour)| Some((line.find(&format!(": {level}"))?, level, colour)));
    match found.min_by_key(|&(at, ..)| at) {
        Some((_, level, colour)) => line.replacen(level, &style.paint(colour, level), 1),
        None => line.into(),
    }
}

pub fn run() -> anyhow::Result<()> {
    let mut input = io::stdin().lock();
    if !io::stderr().is_terminal() {
        return io::copy(&mut input, &mut io::stderr()).map(drop).map_err(Into::into);
    }
    let style = Style { colour: say::colour(), errors_shown: false };
    let mut board = Board::default();
    let mut bytes = Vec::new();
    while (&mut input).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? > 0 {
        let line = plain(&String::from_utf8_lossy(&bytes));
        match classify(&line) {
            Line::News { subject, text } => board.show(subject, text),
            Line::Lasting => board.screen.suspend(|| eprintln!("{}", coloured(&line, style))),
        }
        bytes.clear();
    }
    board.lines.values().for_each(|(bar, _)| bar.finish_and_clear());
    Ok(())
}

#[derive(Default)]
struct Board {
    screen: MultiProgress,
    /// By subject, each with the count of updates at its last one.
    lines: BTreeMap<String, (ProgressBar, usize)>,
    updates: usize,
}

impl Board {
    fn show(&mut self, subject: &str, text: &str) {
        if !self.lines.contains_key(subject) {
            self.add(subject);
        }
        self.updates += 1;
        if let Some((bar, updated)) = self.lines.get_mut(subject) {
            *updated = self.updates;
            bar.reset_elapsed();
            bar.set_message(text.to_owned());
        }
    }

    fn add(&mut self, subject: &str) {
        let stalest = self.lines.iter().min_by_key(|(_, (_, updated))| *updated).map(|(name, _)| name.clone());
        let full = self.lines.len() >= MAX_LIVE_LINES;
        if let Some((bar, _)) = stalest.filter(|_| full).and_then(|name| self.lines.remove(&name)) {
            self.screen.remove(&bar);
        }
        let place = self.lines.keys().filter(|name| name.as_str() < subject).count();
        let bar = self.screen.insert(place, ProgressBar::new_spinner());
        if let Ok(layout) = ProgressStyle::with_template("{spinner} {prefix} {elapsed:>3} {wide_msg}") {
            bar.set_style(layout);
        }
        bar.enable_steady_tick(Duration::from_millis(120));
        self.lines.insert(subject.into(), (bar, 0));
        let width = self.lines.keys().map(String::len).max().unwrap_or_default();
        self.lines.iter().for_each(|(name, (bar, _))| bar.set_prefix(format!("{name:<width$}")));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_tools_news_of_a_vm_may_be_overwritten() {
        assert_eq!(
            classify("pve-vm start: web1: task: running"),
            Line::News { subject: "web1", text: "task: running" }
        );
        for line in [
            "pve-disk: web1: error: no space",
            "pve-disk: web1: hint: free some",
            "pve-check: warning: pve3: offline",
            "pve-vm ensure: still running: UPID",
            "pvepipe: error: the stage was killed",
            "ssh: web1: Connection refused",
            "",
        ] {
            assert_eq!(classify(line), Line::Lasting, "{line}");
        }
    }
}
