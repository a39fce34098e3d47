//! Messages for people, on stderr.
//!
//! Several stages share one stderr, so each message is one write, and each line is `TOOL: SUBJECT: [LEVEL: ]TEXT`.

use std::collections::BTreeSet;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, OnceLock};

use pvepipe_record::{Code, Problem};

#[derive(Default)]
struct Voice {
    tool: String,
    verbose: bool,
    quiet: bool,
    colour: bool,
}

static VOICE: OnceLock<Voice> = OnceLock::new();

pub(crate) fn start(tool: &str, verbose: bool, quiet: bool) {
    VOICE.get_or_init(|| Voice { tool: tool.into(), verbose, quiet, colour: colour() });
}

fn voice() -> &'static Voice {
    VOICE.get_or_init(Voice::default)
}

/// Whether stderr should be coloured.
pub fn colour() -> bool {
    let set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    io::stderr().is_terminal() && set("NO_COLOR").is_none() && set("TERM").is_none_or(|term| term != "dumb")
}

pub fn is_quiet() -> bool {
    voice().quiet
}

/// The tool's name, with its subcommand.
pub fn tool() -> &'static str {
    &voice().tool
}

/// Shown with `-v`.
pub fn trace(text: impl Display) {
    if voice().verbose {
        write(&lines("", Some(("api", 2)), text));
    }
}

/// Progress. `subject` is a record's label, or empty.
pub fn info(subject: &str, text: impl Display) {
    if !is_quiet() {
        write(&lines(subject, None, text));
    }
}

pub fn warn(subject: &str, text: impl Display) {
    if !is_quiet() {
        write(&lines(subject, Some(("warning", 33)), text));
    }
}

pub fn error(subject: &str, text: impl Display) {
    write(&lines(subject, Some(("error", 31)), text));
}

/// An error with its code, and its remedy on the next line. One that many records share is shown once.
pub fn problem(subject: &str, problem: &Problem) {
    static SHOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SHOWN.lock().is_ok_and(|mut shown| !shown.insert(problem.message.clone())) && !problem.is(Code::InvalidRecord) {
        return;
    }
    let error = lines(subject, Some(("error", 31)), format_args!("{} [{}]", problem.message, problem.code));
    write(&(error + &lines(subject, Some(("hint", 36)), &problem.hint)));
}

fn lines(subject: &str, level: Option<(&str, u8)>, text: impl Display) -> String {
    let voice = voice();
    let level = match level {
        Some((word, colour)) if voice.colour => format!("\x1b[{colour}m{word}\x1b[0m"),
        Some((word, _)) => word.into(),
        None => String::new(),
    };
    // Text from a record, a server or a guest must not drive the terminal.
    let subject = subject.replace(char::is_control, " ");
    let prefix: String =
        [&voice.tool, &subject, &level].iter().filter(|p| !p.is_empty()).map(|p| format!("{p}: ")).collect();
    let text = text.to_string().replace(|c: char| c.is_control() && c != '\n', " ");
    text.lines().fold(String::new(), |mut all, line| {
        let _ = writeln!(all, "{prefix}{line}");
        all
    })
}

fn write(text: &str) {
    // With stderr gone there is nobody left to tell.
    let _ = io::stderr().write_all(text.as_bytes());
}
