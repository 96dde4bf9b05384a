//! Arms containment, also for the opens that the monitor could only see and not hold.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::live::Live;
use super::messages::{Errand, FileReply};
use crate::audit::{self, Event};
use crate::gateway::{Authority, Caller};
use crate::policy::{
    Call, Containment, Effect, FilePattern, Policy, Process, Rule, Sensitivity, Subject, Verdict,
};
use crate::sandbox::channel::Channel;
use crate::sandbox::monitor::Question;
use crate::sys::readiness::watch;

/// The host's own opens ring the bell too, so fetching in the background is paced.
const FETCH_PAUSE: Duration = Duration::from_millis(5);

/// The gateway's line to the monitor's watch on files.
pub struct FileWatch {
    pub monitor: Channel<Errand, FileReply>,
    /// Ready while sightings wait.
    pub bell: OwnedFd,
    /// The file behind the containment that holds now.
    pub armed_by: Mutex<Option<String>>,
}

/// The patterns of the files whose opens must be held.
pub fn guarded_files(policy: &Policy) -> Vec<FilePattern> {
    let pattern = |rule: &Arc<Rule>| match (&rule.subject, rule.effect) {
        (Subject::File(pattern), Effect::Deny | Effect::Ask) => Some(pattern.clone()),
        _ => None,
    };
    policy.rules.iter().filter_map(pattern).collect()
}

/// Fetches sightings on the current runtime, also while nothing is being sent.
pub fn follow(live: &Arc<Live>) -> io::Result<()> {
    let (bell, live) = (watch(&live.files.bell)?, live.clone());
    tokio::spawn(async move {
        while let Ok(mut ready) = bell.readable().await {
            if live.catch_up_on_opens() {
                tokio::time::sleep(FETCH_PAUSE).await;
            } else {
                ready.clear_ready();
            }
        }
    });
    Ok(())
}

impl Live {
    /// The level, and how long the window still has.
    pub(super) fn containment(&self) -> (Option<Containment>, Option<Duration>) {
        let (state, now) = (self.state.lock(), Instant::now());
        (state.containment(now), state.window_left(now))
    }

    pub(super) fn armed_by(&self) -> Option<String> {
        self.files.armed_by.lock().clone()
    }

    pub(super) fn arm(&self, level: Containment, path: &Path, caller: &Caller) {
        let engine = self.engine();
        let (before, window) = (self.containment().0, engine.policy().containment.window);
        self.state.lock().arm(level, window, Instant::now());
        if before < Some(level) {
            self.outdate_rulings();
            // Those were approved before anyone knew of this file.
            *self.held.actions.lock() = Default::default();
        }
        let path = self.redact(&path.to_string_lossy());
        if before <= Some(level) {
            *self.files.armed_by.lock() = Some(path.clone());
        }
        let process = audit::redact_process(engine.scanner(), caller.as_deref());
        let window_seconds = (level == Containment::Window).then_some(window.as_secs());
        let _ = self.log.lock().write(&Event::Containment {
            level,
            path,
            process,
            window_seconds,
        });
    }

    /// Takes in every open that has returned by now. False if there was none to fetch.
    pub(super) fn catch_up_on_opens(&self) -> bool {
        let is_ringing = poll(
            &mut [PollFd::new(&self.files.bell, PollFlags::IN)],
            Some(&Timespec::default()),
        ) != Ok(0);
        if is_ringing && self.ask_monitor(&Errand::Sightings).is_err() {
            self.lose_sight();
        }
        is_ringing
    }

    pub(super) fn guard_files(&self, policy: &Policy) -> io::Result<()> {
        self.ask_monitor(&Errand::SetRules(guarded_files(policy)))
    }

    fn ask_monitor(&self, request: &Errand) -> io::Result<()> {
        self.files.monitor.send(request)?;
        loop {
            match self.files.monitor.receive()? {
                (FileReply::Opened(path, process), file) => {
                    self.learn_from(Path::new(&path), file);
                    self.note_open(Path::new(&path), process);
                }
                (FileReply::Lost, _) => self.lose_sight(),
                (FileReply::Done, _) => return Ok(()),
            }
        }
    }

    /// With no descriptor to spare, the kernel hands us none, and we cannot know what the file held.
    pub(super) fn learn_from(&self, path: &Path, file: Option<OwnedFd>) {
        match file {
            _ if Sensitivity::of(path).is_none() => {}
            Some(file) => self.learn(path, &file.into()),
            None => self.arm(Containment::Sticky, path, &None),
        }
    }

    /// Whatever it was, it may have been a private key.
    fn lose_sight(&self) {
        self.log
            .lock()
            .lost(1, "an open could not be read from the kernel");
        self.arm(Containment::Sticky, Path::new("an unknown file"), &None);
    }

    /// Records an open that has already happened, whatever the verdict would have been.
    fn note_open(&self, path: &Path, process: Process) {
        let (call, caller) = (
            Call::from(Question::open(path, &process)),
            Some(Arc::new(process)),
        );
        let mut decision = self.rule(&call).decision().clone();
        if decision.verdict != Verdict::Allow {
            (decision.would_deny, decision.verdict) =
                (decision.verdict == Verdict::Deny, Verdict::Allow);
            (decision.detail, decision.remedy) = (
                Some("opened in a nested mount namespace, where it cannot be held".to_owned()),
                None,
            );
        }
        let _ = self.record(&call, &caller, &decision);
        if let Some(level) = decision.arms {
            self.arm(level, path, &caller);
        }
    }
}
