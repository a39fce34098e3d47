//! Runs a tool's job over the records on stdin.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::process::{self, ExitCode};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Scope};

use pvepipe_record::{Failure, Record};
use serde_json::{Map, Value};

use crate::cli::Common;
use crate::envelope::Envelope;
use crate::input::{Objects, count_values};
use crate::output::{EXIT_FAILED, EXIT_USAGE, STDOUT_CLOSED, print_line};
use crate::say;

/// What a tool that reads all of its input first will hold in memory.
const MAX_BATCH_BYTES: usize = 32 << 20;
const MAX_BATCH_VALUES: usize = 600_000;

pub struct Filter {
    tool: String,
    dry_run: bool,
    jobs: usize,
    retries: bool,
    prepare: fn(),
    exit: AtomicU8,
}

impl Filter {
    /// `tool` names the tool, with its subcommand, in messages and errors. `example` is shown instead of waiting on a
    /// terminal. For `--schema` and for a terminal, this ends the program.
    pub fn new(tool: &str, example: &str, common: &Common) -> Self {
        common.start(tool);
        if io::stdin().is_terminal() {
            eprintln!("{tool} reads records, as JSON, from stdin. `--help` says more.\n\n{example}");
            process::exit(EXIT_USAGE.into());
        }
        Self {
            tool: tool.into(),
            dry_run: common.dry_run,
            jobs: common.jobs.get(),
            retries: true,
            prepare: || {},
            exit: AtomicU8::new(0),
        }
    }

    /// For a tool's second stage in one pipeline, where an error under its name is the first stage's and must stand.
    pub fn without_retrying(self) -> Self {
        Self { retries: false, ..self }
    }

    /// [`Self::each`] calls this before it waits for the first record. It may start threads.
    pub fn preparing(self, prepare: fn()) -> Self {
        Self { prepare, ..self }
    }

    fn open(&self, object: Map<String, Value>) -> Envelope {
        Envelope::open(object, &self.tool, self.dry_run, self.retries)
    }

    /// For offline tools: one record after another, until the input or the reader ends.
    pub fn in_order(self, mut job: impl FnMut(&mut Record) -> Result<(), Failure>) -> ExitCode {
        let mut objects = Objects::new(io::stdin());
        while let Some(envelope) = self.next(&mut objects).filter(|_| !STDOUT_CLOSED.load(SeqCst)) {
            self.handle(envelope, &mut job);
        }
        self.exit_code()
    }

    /// Handles records side by side, and writes each as soon as it is done. The work is finished even if the reader
    /// hangs up, so that what happens on a cluster does not depend on when it did.
    pub fn each(self, job: impl Fn(&mut Record) -> Result<(), Failure> + Sync) -> ExitCode {
        keep_the_heap_small();
        (self.prepare)();
        let crew = Crew {
            filter: &self,
            objects: Mutex::new(Objects::new(io::stdin())),
            job,
            hired: AtomicUsize::new(1),
            idle: AtomicUsize::new(1),
        };
        thread::scope(|scope| crew.work(scope));
        self.exit_code()
    }

    /// Reads to the end, then gives `job` every record, failed ones too. It reports a failure in `status.error`, and
    /// may return targets that name the only records to pass on. Unreadable input stops everything before `job`.
    pub fn all(self, job: impl FnOnce(&mut [Record]) -> Option<Vec<String>>) -> ExitCode {
        self.even_without_records(|records| if records.is_empty() { None } else { job(records) })
    }

    /// The same, for a job that has something to do when the input is empty.
    pub fn even_without_records(self, job: impl FnOnce(&mut [Record]) -> Option<Vec<String>>) -> ExitCode {
        let mut objects = Objects::new(io::stdin());
        let (mut envelopes, mut bytes, mut values) = (Vec::new(), 0, 0);
        while let Some(item) = objects.next() {
            bytes += objects.last_size();
            values += item.iter().flat_map(|object| object.values()).map(count_values).sum::<usize>() + 10;
            match item {
                Ok(_) if bytes > MAX_BATCH_BYTES || values > MAX_BATCH_VALUES => {
                    self.unreadable(format_args!("more than 32 MiB or {MAX_BATCH_VALUES} values: split the input"));
                    return self.exit_code();
                }
                Ok(object) => envelopes.push(self.open(object)),
                Err(cause) => {
                    self.unreadable(cause);
                    return self.exit_code();
                }
            }
        }
        let mut records: Vec<_> = envelopes.iter_mut().map(|envelope| std::mem::take(&mut envelope.record)).collect();
        let only = job(&mut records);
        for (mut envelope, record) in envelopes.into_iter().zip(records) {
            envelope.record = record;
            if only.as_ref().is_none_or(|targets| envelope.record.is_among(targets)) {
                self.finish(envelope);
            }
        }
        self.exit_code()
    }

    fn next(&self, objects: &mut Objects<io::Stdin>) -> Option<Envelope> {
        let object = objects.next()?.map_err(|cause| self.unreadable(cause)).ok()?;
        Some(self.open(object))
    }

    fn unreadable(&self, cause: impl Display) {
        say::error("stdin", cause);
        self.exit.fetch_max(EXIT_USAGE, SeqCst);
    }

    fn handle(&self, mut envelope: Envelope, job: impl FnOnce(&mut Record) -> Result<(), Failure>) {
        if !envelope.has_failed()
            && let Err(failure) = job(&mut envelope.record)
        {
            envelope.fail(&self.tool, &failure);
        }
        self.finish(envelope);
    }

    fn finish(&self, envelope: Envelope) {
        if envelope.has_failed() {
            self.exit.fetch_max(EXIT_FAILED, SeqCst);
        }
        print_line(&envelope.seal());
    }

    fn exit_code(&self) -> ExitCode {
        self.exit.load(SeqCst).into()
    }
}

/// glibc gives threads up to eight heaps a core, and each keeps room for any cluster listing that it once held. With a
/// fixed threshold, such large blocks stay out of the heap, and go back to the system when they are freed. This must
/// come before the first thread.
fn keep_the_heap_small() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only sets numbers in the allocator, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
        // Else the heap would shrink and grow again for every few blocks of an upload.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// Threads that take turns at stdin. One more is hired whenever a record leaves nobody to read the next.
struct Crew<'a, Job> {
    filter: &'a Filter,
    objects: Mutex<Objects<io::Stdin>>,
    job: Job,
    hired: AtomicUsize,
    idle: AtomicUsize,
}

impl<Job: Fn(&mut Record) -> Result<(), Failure> + Sync> Crew<'_, Job> {
    fn work<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        while let Some(envelope) = self.objects.lock().ok().and_then(|mut objects| self.filter.next(&mut objects)) {
            if self.idle.fetch_sub(1, SeqCst) == 1 && self.hired.fetch_add(1, SeqCst) < self.filter.jobs {
                self.idle.fetch_add(1, SeqCst);
                // Where the system allows no more threads, those that exist do the work.
                let _ = thread::Builder::new().spawn_scoped(scope, || self.work(scope));
            }
            self.filter.handle(envelope, &self.job);
            self.idle.fetch_add(1, SeqCst);
        }
    }
}
