//! A running session's state: its policy, what it has done, and its log.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Instant;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::net::TcpSocket;

use super::Request;
use super::approval::Queue;
use super::containment::FileWatch;
use super::held_calls::HeldCalls;
use super::kernel_reports::Reports;
use super::secrets::Secrets;
use crate::audit::{self, AuditLog, DecisionRecord, Event};
use crate::config::{self, Config, Layer};
use crate::gateway::{Authority, Caller, Flow, Note, Transport};
use crate::policy::{
    Call, Decision, Effect, Endpoint, Engine, Extent, Fingerprint, Origin, Rule, Ruling, Situation,
    State, Subject, Treatment,
};
use crate::scan::Learned;

/// What the engine is made from.
struct Sources {
    config: Config,
    grants: Vec<Arc<Rule>>,
}

pub struct Live {
    pub this: Weak<Self>,
    pub log: Mutex<AuditLog>,
    pub reports: Reports,
    pub secrets: Secrets,
    pub files: FileWatch,
    pub questions: Queue,
    pub held: HeldCalls,
    engine: Mutex<Arc<Engine>>,
    sources: Mutex<Sources>,
    pub state: Mutex<State>,
    epoch: AtomicU64,
}

impl Live {
    pub fn new(
        request: &Request,
        log: AuditLog,
        reports: Reports,
        files: FileWatch,
        questions: Queue,
    ) -> Arc<Self> {
        let engine = Engine::new(request.policy.clone());
        reports.set_host_ports(engine.host_ports());
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            log: log.into(),
            reports,
            secrets: Secrets::default(),
            files,
            questions,
            held: HeldCalls::default(),
            engine: Arc::new(engine).into(),
            sources: Sources {
                config: request.config.clone(),
                grants: Vec::new(),
            }
            .into(),
            state: Mutex::default(),
            epoch: AtomicU64::new(0),
        })
    }

    fn with_situation<T>(&self, work: impl FnOnce(&Engine, Situation<'_>) -> T) -> T {
        let attended = self.questions.is_attended();
        work(
            &self.engine(),
            Situation {
                state: &self.state.lock(),
                now: Instant::now(),
                attended,
            },
        )
    }

    /// Makes the calls that are under way be decided again.
    pub(super) fn outdate_rulings(&self) {
        self.epoch.fetch_add(1, SeqCst);
    }

    /// Whether an earlier yes is why this call is allowed.
    pub(super) fn was_approved(&self, call: &Call, decision: &Decision) -> bool {
        !decision.reasons.is_empty()
            && self.with_situation(|_, situation| situation.has_answered(call, &decision.reasons))
    }

    pub(super) fn remember_yes(&self, call: &Call, question: &Decision, extent: Extent) {
        let settings = self.engine().policy().approval;
        self.state
            .lock()
            .approve((call, question), extent, settings, Instant::now());
    }

    /// `enforcer allow`.
    pub fn grant(&self, target: &str) -> Result<(), String> {
        let cause = format!("enforcer allow {target}");
        let origin = Origin {
            source: cause.as_str().into(),
            line: None,
        };
        let grant = Rule::new(
            Effect::Grant,
            Subject::Host(config::host_rule(target)?),
            origin,
        );
        let mut sources = self.sources.lock();
        let grants = [&sources.grants[..], &[grant.into()]].concat();
        self.reload(
            Sources {
                config: sources.config.clone(),
                grants,
            },
            &mut sources,
            &cause,
        )
    }

    /// `enforcer policy trust`. False if this session has none of these layers, or has them already.
    pub fn apply(&self, layers: &[Layer]) -> Result<bool, String> {
        let mut sources = self.sources.lock();
        let mut config = sources.config.clone();
        for ours in &mut config.layers {
            if let Some(new) = layers.iter().find(|new| new.scope == ours.scope) {
                ours.clone_from(new);
            }
        }
        if config.layers == sources.config.layers {
            return Ok(false);
        }
        self.reload(
            Sources {
                config,
                grants: sources.grants.clone(),
            },
            &mut sources,
            "enforcer policy trust",
        )
        .map(|()| true)
    }

    /// On any failure the old policy stays.
    fn reload(&self, new: Sources, current: &mut Sources, cause: &str) -> Result<(), String> {
        let mut policy = new.config.compile().map_err(|error| error.to_string())?;
        policy.rules.extend(new.grants.iter().cloned());
        let event = Event::PolicyReload {
            policy_hash: policy.hash.clone(),
            mode: policy.mode,
            cause: self.redact(cause),
        };
        self.log
            .lock()
            .write(&event)
            .map_err(|error| format!("the audit log cannot be written: {error}"))?;
        let engine = Engine::new(policy);
        self.guard_files(engine.policy())
            .map_err(|error| format!("the monitor does not answer: {error}"))?;
        self.reports.set_host_ports(engine.host_ports());
        (*self.engine.lock(), *current) = (engine.into(), new);
        self.outdate_rulings();
        Ok(())
    }
}

impl Authority for Live {
    fn engine(&self) -> Arc<Engine> {
        self.secrets.teach(self.engine.lock().clone())
    }

    fn remember(&self, values: Vec<Learned>, own: Vec<Fingerprint>) {
        self.secrets.add(values, own);
    }

    fn epoch(&self) -> u64 {
        self.catch_up_on_opens();
        self.epoch.load(SeqCst)
    }

    fn treatment(&self, endpoint: &Endpoint) -> Treatment {
        self.with_situation(|engine, situation| engine.treatment(endpoint, situation))
    }

    fn rule(&self, call: &Call) -> Ruling {
        self.with_situation(|engine, situation| engine.decide(call, situation))
    }

    fn ask<'a>(
        &'a self,
        call: &'a Call,
        caller: &'a Caller,
        ruling: &'a mut Ruling,
    ) -> BoxFuture<'a, ()> {
        Box::pin(self.put_to_a_person(call, caller, ruling))
    }

    fn record(&self, call: &Call, caller: &Caller, decision: &Decision) -> io::Result<()> {
        let record =
            DecisionRecord::new(self.engine().scanner(), call, caller.as_deref(), decision);
        self.log.lock().decision(record)
    }

    fn note(&self, note: Note<'_>) -> io::Result<()> {
        let engine = self.engine();
        let process = |caller: &Caller| audit::redact_process(engine.scanner(), caller.as_deref());
        let mention = match note {
            Note::Dial(Endpoint { host, port }) => {
                return self.log.lock().write(&Event::Dial {
                    host: host.to_string(),
                    port: *port,
                });
            }
            Note::Lookup(name, caller) => Event::Lookup {
                host: audit::redact_host(engine.scanner(), name),
                process: process(caller),
            },
            Note::Publish(port, caller, error) => Event::Publish {
                port,
                process: process(caller),
                error: error.map(ToString::to_string),
            },
        };
        self.log.lock().mention(&mention);
        Ok(())
    }

    fn redact(&self, text: &str) -> String {
        let engine = self.engine();
        audit::shown(
            engine.scanner(),
            &audit::redact_host(engine.scanner(), text),
        )
    }

    fn memory_share(&self) -> f64 {
        crate::sys::heap::share_in_use(crate::scan::foreign_bytes())
    }

    fn flow(&self, transport: Transport, peer: SocketAddr) -> Option<Flow> {
        self.take_flow(transport, peer)
    }

    fn inner_socket(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<TcpSocket>> {
        Box::pin(self.socket_from_monitor(address))
    }
}
