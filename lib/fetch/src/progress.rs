//! Shows how far a transfer has come.

use std::io::{self, IsTerminal, Read};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use indicatif::{BinaryBytes, MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use pvepipe_filter::say;

const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// Transfers run side by side, and each gets a row.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub struct Progress<R> {
    reader: R,
    display: Display,
}

enum Display {
    Bar(ProgressBar),
    Lines { subject: String, doing: String, done: u64, total: Option<u64>, last: Instant },
}

/// Counts what is read through it: a bar on a terminal, else a plain line every few seconds.
pub fn progress<R: Read>(reader: R, subject: &str, doing: &str, total: Option<u64>) -> Progress<R> {
    let display = if io::stderr().is_terminal() && !say::is_quiet() {
        Display::Bar(bar(format!("{}: {subject}: {doing}", say::tool()), total))
    } else {
        Display::Lines { subject: subject.into(), doing: doing.into(), done: 0, total, last: Instant::now() }
    };
    Progress { reader, display }
}

fn bar(message: String, total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {bytes}/{total_bytes} {eta}"),
        None => (ProgressBar::no_length(), "{msg} {bytes} {bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    BARS.add(bar.with_style(style).with_message(message).with_finish(ProgressFinish::AndClear))
}

fn amount(done: u64, total: Option<u64>) -> String {
    match total.filter(|&total| total > 0) {
        Some(total) => format!("{} of {} ({}%)", BinaryBytes(done), BinaryBytes(total), done * 100 / total),
        None => BinaryBytes(done).to_string(),
    }
}

impl<R: Read> Read for Progress<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        match &mut self.display {
            Display::Bar(bar) => bar.inc(length as u64),
            Display::Lines { subject, doing, done, total, last } => {
                *done += length as u64;
                if last.elapsed() >= LINE_INTERVAL {
                    *last = Instant::now();
                    say::info(subject, format_args!("{doing}: {}", amount(*done, *total)));
                }
            }
        }
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_the_share_where_the_total_is_known() {
        assert_eq!(amount(1 << 20, Some(4 << 20)), "1.00 MiB of 4.00 MiB (25%)");
        assert_eq!(amount(1 << 20, None), "1.00 MiB");
        assert_eq!(amount(0, Some(0)), "0 B");
    }
}
