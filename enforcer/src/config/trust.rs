//! The record of which policy content a user has accepted. Only root writes it, because an agent
//! can reach anything that its user can.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use aws_lc_rs::digest;
use serde::{Deserialize, Serialize};

use super::{ConfigError, Layer, Scope, Source};
use crate::policy::printable;
use crate::scan::Scanner;

pub const FOLDER: &str = "/var/lib/enforcer";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    v: u32,
    scope: Scope,
    sources: Vec<Source>,
}

pub struct TrustStore {
    pub uid: u32,
}

impl TrustStore {
    fn path(&self, scope: &Scope) -> PathBuf {
        let location = scope.location();
        let key = digest::digest(&digest::SHA256, location.as_os_str().as_encoded_bytes());
        Path::new(FOLDER).join(format!("{}-{}.json", self.uid, const_hex::encode(key)))
    }

    pub fn knows(&self, scope: &Scope) -> bool {
        self.path(scope).exists()
    }

    fn recorded(&self, scope: &Scope) -> Result<Vec<Source>, ConfigError> {
        let path = self.path(scope);
        let fail = |why: &dyn std::fmt::Display| ConfigError::new(path.display(), why);
        let record: serde_json::Value = match fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| fail(&error))?,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            Err(error) => return Err(fail(&error)),
        };
        if record["v"].as_u64() > Some(VERSION.into()) {
            return Err(fail(&"this trust record is from a newer enforcer"));
        }
        Ok(Record::deserialize(record)
            .map_err(|error| fail(&error))?
            .sources)
    }

    /// What differs from the trusted content, as a diff that is safe to print. Empty if nothing does.
    pub fn changes(&self, layers: &[Layer]) -> Result<String, ConfigError> {
        let mut changes = String::new();
        for layer in layers.iter().filter(|layer| layer.scope.needs_trust()) {
            let recorded = self.recorded(&layer.scope)?;
            let mut names: Vec<&str> = recorded
                .iter()
                .chain(&layer.sources)
                .map(|s| &*s.name)
                .collect();
            names.sort_unstable();
            names.dedup();
            for name in names {
                changes += &difference(
                    name,
                    text_of(&recorded, name),
                    text_of(&layer.sources, name),
                );
            }
        }
        Ok(changes)
    }

    /// Trusts one file of a layer, and leaves the record of its other files as it is.
    pub fn record_one(&self, scope: Scope, source: Source, gid: u32) -> io::Result<()> {
        let mut sources = self.recorded(&scope).map_err(io::Error::other)?;
        sources.retain(|recorded| recorded.name != source.name);
        sources.push(source);
        self.record(&[Layer { scope, sources }], gid)
    }

    /// Trusts the layers as they stand. Needs root; `gid` is the group that may read the records.
    pub fn record(&self, layers: &[Layer], gid: u32) -> io::Result<()> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o711)
            .create(FOLDER)?;
        fs::set_permissions(FOLDER, Permissions::from_mode(0o711))?;
        for Layer { scope, sources } in layers
            .iter()
            .filter(|layer| layer.scope.needs_trust())
            .cloned()
        {
            let path = self.path(&scope);
            if sources.is_empty() {
                if path.exists() {
                    fs::remove_file(path)?;
                }
                continue;
            }
            let draft = path.with_extension(std::process::id().to_string());
            let mut file = File::create(&draft)?;
            file.set_permissions(Permissions::from_mode(0o640))?;
            fchown(&file, Some(0), Some(gid))?;
            file.write_all(&serde_json::to_vec(&Record {
                v: VERSION,
                scope,
                sources,
            })?)?;
            file.sync_all()?;
            fs::rename(draft, path)?;
        }
        Ok(())
    }
}

fn text_of<'a>(sources: &'a [Source], name: &str) -> Option<&'a str> {
    sources
        .iter()
        .find(|source| source.name == name)
        .map(|source| &*source.text)
}

/// How a file changed, as a diff that is safe to print.
pub fn difference(name: &str, before: Option<&str>, after: Option<&str>) -> String {
    let state = match (before, after) {
        _ if before == after => return String::new(),
        (None, _) => "is new",
        (_, None) => "is gone",
        _ => "has changed",
    };
    let scanner = Scanner::new(&[], &[]);
    let diff = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(before.unwrap_or_default(), after.unwrap_or_default());
    let diff = diff.unified_diff().missing_newline_hint(false).to_string();
    let lines = diff.lines().map(|line| {
        let line = without_secrets(&scanner, &line.replace('\t', " "));
        format!("  {}\n", printable(&line))
    });
    format!(
        "{} {state}:\n{}",
        printable(name),
        lines.collect::<String>()
    )
}

/// A line can be written so that a whole rule looks like the value of `token=`. So what is hidden
/// never runs on from one value, or from a setting into its comment.
fn without_secrets(scanner: &Scanner, line: &str) -> String {
    const BORDERS: [char; 4] = [',', '"', '\'', '#'];
    let whole = scanner.redact(line);
    if whole.matches(BORDERS).eq(line.matches(BORDERS)) {
        return whole.into_owned();
    }
    let parts = line.split_inclusive(BORDERS);
    parts.map(|part| scanner.redact(part)).collect()
}
