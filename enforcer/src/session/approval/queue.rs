//! The questions that wait for an answer. Calls that would show the same prompt share one.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Pending;
use crate::audit::{ApprovalOutcome, Event};
use crate::gateway::{Authority, Caller};
use crate::policy::{Answer, Call, Decision, Extent, Reason, Ruling, Verdict, printable};
use crate::session::live::Live;

const MOST_QUESTIONS: usize = 64;

struct Question {
    shown: Pending,
    call: Call,
    decision: Decision,
    deadline: Instant,
    answer: watch::Sender<Option<Answer>>,
}

#[derive(Default)]
struct Waiting {
    questions: Vec<Arc<Question>>,
    asked: u64,
    watchers: usize,
}

pub struct Queue {
    pub(super) session: String,
    has_terminal: bool,
    waiting: Mutex<Waiting>,
    /// Signals each change to the above.
    pub changed: watch::Sender<()>,
}

impl Queue {
    pub fn new(session: &str, has_terminal: bool) -> Self {
        Self {
            session: session.to_owned(),
            has_terminal,
            waiting: Mutex::default(),
            changed: watch::Sender::new(()),
        }
    }

    pub fn is_attended(&self) -> bool {
        self.has_terminal || self.waiting.lock().watchers > 0
    }

    /// Oldest first.
    pub fn pending(&self) -> Vec<Pending> {
        let left = |question: &Question| {
            question
                .deadline
                .saturating_duration_since(Instant::now())
                .as_secs_f64()
                .round() as u64
        };
        let waiting = self.waiting.lock();
        waiting
            .questions
            .iter()
            .map(|question| Pending {
                seconds_left: left(question),
                ..question.shown.clone()
            })
            .collect()
    }

    /// What the session's terminal should show.
    pub fn for_terminal(&self) -> Option<Pending> {
        let is_ours = self.has_terminal && self.waiting.lock().watchers == 0;
        is_ours.then(|| self.pending().into_iter().next()).flatten()
    }

    /// Counts someone as watching until `gone` ends.
    pub async fn attend(&self, gone: impl Future) {
        self.waiting.lock().watchers += 1;
        self.changed.send_replace(());
        gone.await;
        self.waiting.lock().watchers -= 1;
        self.changed.send_replace(());
    }
}

/// A call's place at a question. When the last one leaves, the question is withdrawn.
struct Seat<'a> {
    live: &'a Live,
    question: Arc<Question>,
    answer: watch::Receiver<Option<Answer>>,
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        if self.question.answer.receiver_count() == 1 {
            let _ = self.live.close(&self.question.shown.id, None, None);
        }
    }
}

impl Live {
    /// Waits for the answer, if the ruling is a question.
    pub(in crate::session) async fn put_to_a_person(
        &self,
        call: &Call,
        caller: &Caller,
        ruling: &mut Ruling,
    ) {
        if ruling.verdict() != Verdict::Ask {
            return;
        }
        let Some(question) = self.open_question(call, caller, ruling.decision()) else {
            let detail = "too many questions are waiting, or the log cannot be written";
            *ruling = ruling
                .decision()
                .clone()
                .overruled(Reason::LimitExceeded, detail)
                .into();
            return;
        };
        let mut seat = Seat {
            live: self,
            answer: question.answer.subscribe(),
            question,
        };
        let answered = seat.answer.wait_for(Option::is_some);
        if tokio::time::timeout_at(seat.question.deadline.into(), answered)
            .await
            .is_err()
        {
            let _ = self.close(&seat.question.shown.id, Some(Answer::TimedOut), None);
        }
        ruling.answer(seat.answer.borrow().unwrap_or(Answer::TimedOut));
    }

    fn open_question(
        &self,
        call: &Call,
        caller: &Caller,
        decision: &Decision,
    ) -> Option<Arc<Question>> {
        let mut shown = self.describe(call, caller, decision);
        let mut waiting = self.questions.waiting.lock();
        let same = |open: &&Arc<Question>| {
            open.decision.reasons == decision.reasons
                && open.shown.why == shown.why
                && decision.reasons.iter().all(|&reason| {
                    Extent::Call.subject_for(&open.call, reason)
                        == Extent::Call.subject_for(call, reason)
                })
        };
        if let Some(open) = waiting.questions.iter().find(same) {
            return Some(open.clone());
        }
        if waiting.questions.len() >= MOST_QUESTIONS {
            return None;
        }
        waiting.asked += 1;
        shown.id = format!("{}-{}", &self.questions.session[..6], waiting.asked);
        let deadline = Instant::now() + self.engine().policy().approval.timeout;
        let question = Question {
            shown,
            call: call.clone(),
            decision: decision.clone(),
            deadline,
            answer: watch::Sender::new(None),
        };
        self.log_approval(&question.shown, ApprovalOutcome::Asked, None, None)
            .ok()?;
        waiting.questions.push(question.into());
        self.questions.changed.send_replace(());
        waiting.questions.last().cloned()
    }

    /// Answers a question on a person's word. `by` says where it was given.
    pub(in crate::session) fn answer(
        &self,
        id: &str,
        answer: Answer,
        by: &str,
    ) -> Result<(), String> {
        self.close(id, Some(answer), Some(by))
    }

    /// With no answer, the question is withdrawn.
    fn close(&self, id: &str, answer: Option<Answer>, by: Option<&str>) -> Result<(), String> {
        let mut waiting = self.questions.waiting.lock();
        let place = waiting
            .questions
            .iter()
            .position(|question| question.shown.id == id);
        let place = place.ok_or_else(|| format!("no question {} is waiting", printable(id)))?;
        let (outcome, extent) = match answer {
            Some(Answer::Approved(extent)) => (ApprovalOutcome::Approved, Some(extent)),
            Some(Answer::Denied) => (ApprovalOutcome::Denied, None),
            Some(Answer::TimedOut) => (ApprovalOutcome::TimedOut, None),
            None => (ApprovalOutcome::Withdrawn, None),
        };
        let shown = &waiting.questions[place].shown;
        if extent == Some(Extent::Session) && shown.covers_for_session.is_none() {
            return Err(
                "under sticky containment a yes covers one call only: leave out --session"
                    .to_owned(),
            );
        }
        if let (Err(error), Some(_)) = (self.log_approval(shown, outcome, extent, by), extent) {
            return Err(format!("the audit log cannot be written: {error}"));
        }
        let question = waiting.questions.remove(place);
        drop(waiting);
        if let Some(extent) = extent {
            self.remember_yes(&question.call, &question.decision, extent);
        }
        question.answer.send_replace(answer);
        self.questions.changed.send_replace(());
        Ok(())
    }

    fn log_approval(
        &self,
        shown: &Pending,
        outcome: ApprovalOutcome,
        extent: Option<Extent>,
        by: Option<&str>,
    ) -> std::io::Result<()> {
        let Pending {
            id,
            call,
            reasons,
            process,
            ..
        } = shown.clone();
        self.log.lock().write(&Event::Approval {
            id,
            outcome,
            extent,
            by: by.map(str::to_owned),
            call,
            reasons,
            process,
        })
    }
}
