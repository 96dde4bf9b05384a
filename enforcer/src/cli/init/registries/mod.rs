//! Learns where the user's package managers download from.
//!
//! A registry's URL may hold a credential in its user part, its path or its query. So only hosts and
//! ports leave this module, and nothing that a manager printed is ever repeated.

mod http;
mod index;
mod managers;
mod programs;
mod rules;

use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::thread;

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::wait::waitpid;
use serde::{Deserialize, Serialize};
use url::Url;

use self::http::Client;
use self::managers::{MANAGERS, Manager};
use self::programs::Programs;
pub use self::rules::Rule;
use self::rules::{Access, Site};
use crate::config::Variables;
use crate::policy::Reach;
use crate::sandbox::identity::Identity;
use crate::sandbox::privileges;
use crate::sys::process;

/// What was learned about one installed manager.
#[derive(Serialize, Deserialize)]
pub struct Survey {
    pub manager: String,
    pub rules: Vec<Rule>,
    /// What could not be learned, and why.
    pub gaps: Vec<String>,
}

/// A place that a manager is set to read.
struct Registry {
    url: Url,
    protocol: Protocol,
}

enum Protocol {
    Npm {
        scope: Option<String>,
    },
    PythonIndex,
    PythonLinks,
    CargoSparse,
    CargoGit,
    GoProxy,
    /// Files below the URL, of which this is one.
    Files {
        sample: &'static str,
    },
}

/// Asks the managers and their registries, with the user's rights and no others.
pub fn learn(identity: &Identity, variables: &Variables) -> Result<Vec<Survey>> {
    if !nix::unistd::geteuid().is_root() {
        return survey_all(variables);
    }
    let (reader, mut writer) = io::pipe()?;
    let child = process::fork(&[writer.as_raw_fd()], || {
        let outcome = privileges::drop_to(identity, &[]).and_then(|()| survey_all(variables));
        let outcome = outcome.map_err(|error| format!("{error:#}"));
        let sent = serde_json::to_vec(&outcome).map(|bytes| writer.write_all(&bytes));
        i32::from(!matches!(sent, Ok(Ok(()))))
    })?;
    drop(writer);
    let outcome = serde_json::from_reader::<_, Result<_, String>>(io::BufReader::new(reader));
    waitpid(child, None)?;
    outcome
        .context("asking the package managers ended early")?
        .map_err(|why| anyhow!(why))
}

fn survey_all(variables: &Variables) -> Result<Vec<Survey>> {
    let programs = Programs::new(variables).context("cannot make a temporary folder")?;
    let client = Client::new(&variables.environment)?;
    let (programs, client) = (&programs, &client);
    Ok(thread::scope(|scope| {
        let installed = MANAGERS.iter().filter_map(|manager| {
            let program = manager.programs.iter().find(|it| programs.has(it))?;
            Some(scope.spawn(move || survey(manager, program, programs, client)))
        });
        let threads: Vec<_> = installed.collect();
        threads
            .into_iter()
            .filter_map(|it| it.join().ok())
            .collect()
    }))
}

fn survey(manager: &Manager, program: &str, programs: &Programs, client: &Client) -> Survey {
    let mut survey = Survey {
        manager: manager.name.to_owned(),
        rules: Vec::new(),
        gaps: Vec::new(),
    };
    let registries = (manager.ask)(programs, program).unwrap_or_else(|error| vec![Err(error)]);
    for registry in registries {
        let added = registry.and_then(|registry| survey.add(&registry, programs, client));
        if let Err(error) = added {
            survey.gaps.push(format!("{error:#}"));
        }
    }
    survey
}

impl Survey {
    fn add(&mut self, registry: &Registry, programs: &Programs, client: &Client) -> Result<()> {
        let home = Site::of(&registry.url)?;
        self.admit(&home, Access::Download);
        let depth = registry
            .url
            .path()
            .split('/')
            .filter(|it| !it.is_empty())
            .count();
        match registry.protocol {
            Protocol::Npm { .. } => self.admit(&home, Access::NpmAudit { depth }),
            Protocol::CargoGit => self.admit(&home, Access::GitFetch { depth }),
            _ => {}
        }
        let mut meet = |url: &Url| {
            let site = Site::of(url)?;
            // The user chose the registry, but the registry chose this.
            ensure!(
                site.reach() == Reach::Public
                    || site.reach() == home.reach()
                    || home.reach() == Reach::Loopback,
                "it names {site}, which is not a public address"
            );
            self.admit(&site, Access::to_file(url, &registry.url));
            Ok(())
        };
        index::walk_to_a_download(registry, programs, client, &mut meet)
            .with_context(|| format!("cannot tell where {home} keeps its downloads"))
    }

    fn admit(&mut self, site: &Site, access: Access) {
        let rule = Rule {
            site: site.clone(),
            access,
        };
        if !self.rules.contains(&rule) {
            self.rules.push(rule);
        }
    }
}
