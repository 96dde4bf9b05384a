//! `enforcer list`

use std::io::{self, Write};

use anyhow::Result;
use comfy_table::{Table, presets};

use crate::audit::escape_unprintable;
use crate::policy::printable;
use crate::sandbox::identity::Identity;
use crate::session::control::{Handle, Status};

const COMMAND_WIDTH: usize = 40;

#[derive(clap::Args)]
pub struct List {
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

pub fn own_sessions() -> Result<Vec<Handle>> {
    Handle::all(Identity::of_caller()?.uid.as_raw())
}

impl List {
    pub fn run(self) -> Result<u8> {
        let sessions = own_sessions()?;
        let sessions: Vec<Status> = sessions.into_iter().map(|session| session.status).collect();
        let text = match &sessions[..] {
            _ if self.json => escape_unprintable(&serde_json::to_string(&sessions)?),
            [] => "No live sessions.".to_owned(),
            sessions => table(sessions),
        };
        writeln!(io::stdout(), "{text}")?;
        Ok(0)
    }
}

fn table(sessions: &[Status]) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header([
        "ID", "PID", "UP", "MODE", "ALLOWED", "DENIED", "STATE", "PROJECT", "COMMAND",
    ]);
    for session in sessions {
        let seconds = session.uptime_seconds;
        table.add_row([
            session.id.clone(),
            session.pid.to_string(),
            format!(
                "{}:{:02}:{:02}",
                seconds / 3600,
                seconds / 60 % 60,
                seconds % 60
            ),
            session.mode.to_string(),
            session.counts.allowed.to_string(),
            (session.counts.denied - session.counts.expected).to_string(),
            session.containment_label(),
            printable(&session.project).into_owned(),
            printable(&session.command.join(" "))
                .chars()
                .take(COMMAND_WIDTH)
                .collect(),
        ]);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}
