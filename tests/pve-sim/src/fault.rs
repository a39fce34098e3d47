//! Faults that a test injects into requests.

use crate::{Handle, Request};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub type Callback = Arc<dyn Fn(&Handle, &Request) + Send + Sync>;

/// What happens to a request. Those for tasks do nothing to a request that forks none.
#[derive(Clone)]
pub enum Effect {
    /// Answers with this status and reason, and does no work.
    Refuse(u16, String),
    /// Does the work, then answers with this status and reason.
    RefuseAfter(u16, String),
    DropBefore,
    DropAfter,
    /// Does the work, then [switches off](Handle::switch_off) the node that the client talks to, so that no answer
    /// comes. A task on that node ends first, unless a second fault kills or hangs it. One on another node runs on.
    SwitchOffAfter,
    /// The task fails with this cause, and cleans up as Proxmox would.
    FailTask(String),
    /// The task does its work, logs this, and ends as `WARNINGS: 1`.
    WarnTask(String),
    /// The task dies as by SIGKILL, and leaves its locks and volumes.
    KillTask,
    /// The task runs until it is stopped, or until [`Handle::resume_tasks`].
    HangTask,
    /// Answers with exactly this, and does no work.
    Raw {
        status: u16,
        headers: Vec<(String, String)>,
        body: Vec<u8>,
    },
    /// Runs while the request is held, before its work.
    Before(Callback),
    /// Runs while the answer is held. A forked task may still be running.
    After(Callback),
}

impl Effect {
    pub fn refuse(status: u16, reason: &str) -> Self {
        Self::Refuse(status, reason.into())
    }

    /// 596, though the work was done.
    pub fn time_out_after() -> Self {
        Self::RefuseAfter(596, "Connection timed out".into())
    }

    pub fn fail_task(cause: &str) -> Self {
        Self::FailTask(cause.into())
    }

    pub fn before(callback: impl Fn(&Handle, &Request) + Send + Sync + 'static) -> Self {
        Self::Before(Arc::new(callback))
    }

    pub fn after(callback: impl Fn(&Handle, &Request) + Send + Sync + 'static) -> Self {
        Self::After(Arc::new(callback))
    }
}

/// An effect, and the requests that it strikes. By default: the first match after injection, once.
#[derive(Clone)]
pub struct Fault {
    method: String,
    path: String,
    node: String,
    params: Vec<(String, String)>,
    nth: usize,
    times: usize,
    effect: Effect,
}

impl Fault {
    /// In `method` and `path`, `*` stands for any text. The path has no `/api2/json`.
    pub fn on(method: &str, path: &str, effect: Effect) -> Self {
        Self {
            method: method.into(),
            path: path.into(),
            node: "*".into(),
            params: Vec::new(),
            nth: 1,
            times: 1,
            effect,
        }
    }

    /// The nth request of any kind from now, counting from 1.
    pub fn at_request(nth: usize, effect: Effect) -> Self {
        Self::on("*", "*", effect).nth(nth)
    }

    /// Only requests with this parameter. In `value`, `*` stands for any text.
    pub fn with_param(mut self, name: &str, value: &str) -> Self {
        self.params.push((name.into(), value.into()));
        self
    }

    /// Only requests that the client sends to this node's endpoint.
    pub fn via(self, node: &str) -> Self {
        Self { node: node.into(), ..self }
    }

    /// Begins at the nth match, counting from 1.
    pub fn nth(self, nth: usize) -> Self {
        Self { nth, ..self }
    }

    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    pub fn always(self) -> Self {
        self.times(usize::MAX)
    }

    fn matches(&self, request: &Request) -> bool {
        let has =
            |(name, pattern): &(String, String)| request.params.get(name).is_some_and(|value| glob(pattern, value));
        glob(&self.node, &request.node)
            && glob(&self.method, &request.method)
            && glob(&self.path, &request.path)
            && self.params.iter().all(has)
    }
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(head)
        .is_some_and(|text| (0..=text.len()).any(|at| text.get(at..).is_some_and(|tail| glob(rest, tail))))
}

/// Tells whether an injected fault has struck.
#[derive(Clone, Debug, Default)]
pub struct Injected(Arc<AtomicUsize>);

impl Injected {
    pub fn fired(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }
}

struct Armed {
    fault: Fault,
    matched: usize,
    injected: Injected,
}

#[derive(Default)]
pub(crate) struct Faults(Vec<Armed>);

impl Faults {
    pub fn add(&mut self, fault: Fault) -> Injected {
        let injected = Injected::default();
        self.0.push(Armed { fault, matched: 0, injected: injected.clone() });
        injected
    }

    pub fn strike(&mut self, request: &Request) -> Vec<Effect> {
        let mut effects = Vec::new();
        for armed in self.0.iter_mut().filter(|armed| armed.fault.matches(request)) {
            armed.matched += 1;
            if armed.matched >= armed.fault.nth && armed.injected.fired() < armed.fault.times {
                armed.injected.0.fetch_add(1, Ordering::SeqCst);
                effects.push(armed.fault.effect.clone());
            }
        }
        effects
    }
}
