//! A file of interest keeps its first name, whatever links, renames and mounts give it later.

use std::fs::Metadata;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::fanotify::MarkFlags;
use rustix::fs::{CWD, FileType, Mode, ResolveFlags};
use walkdir::WalkDir;

use super::{FileId, Files, Known, stat_at};
use crate::sandbox::monitor::caller::Caller;
use crate::sandbox::monitor::paths::{HANDLE, link_to, path_of};
use crate::sandbox::monitor::syscalls::{self, PathArgument, Renaming};
use crate::sandbox::monitor::{Monitor, Question};
use crate::sys::seccomp::Answer;

const MOST_NAMES: usize = 100_000;
/// Entries that one search looks at.
const LONGEST_SEARCH: usize = 200_000;
/// Large, and never holding anything of the user's own.
pub(super) const NOT_SEARCHED: [&str; 4] = [".git", "node_modules", "site-packages", "__pycache__"];

/// Whether a folder's mode keeps us from `path`, though the agent can still get there: it can change
/// the modes of the user's own folders, and pass them in a user namespace.
pub(super) fn is_hidden(path: &Path, error: &io::Error) -> bool {
    const OPEN_TO_ALL: u32 = 0o005;
    let stays_shut = |barrier: Metadata| {
        barrier.uid() != nix::unistd::getuid().as_raw()
            && barrier.mode() & OPEN_TO_ALL != OPEN_TO_ALL
    };
    let barrier = || path.ancestors().find_map(|it| it.metadata().ok());
    is_denial(error) && !barrier().is_some_and(stays_shut)
}

fn is_denial(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

impl Known {
    pub(super) fn remember(&mut self, id: FileId, name: &Path) {
        if self.names.len() < MOST_NAMES {
            self.names.entry(id).or_insert_with(|| name.to_owned());
        }
    }
}

impl Files {
    /// Takes `file` to be `name` from now on. False if it is not a regular file.
    pub(super) fn remember(&self, file: &Path, name: &Path) -> io::Result<bool> {
        let stat = stat_at(CWD, file)?;
        if !FileType::from_raw_mode(stat.stx_mode.into()).is_file() {
            return Ok(false);
        }
        let mut known = self.known.lock();
        known.remember((&stat).into(), name);
        for (group, events) in self.groups() {
            let _ = group.mark(
                MarkFlags::FAN_MARK_REMOVE | MarkFlags::FAN_MARK_IGNORED_MASK,
                events,
                CWD,
                Some(file),
            );
        }
        Ok(true)
    }

    /// Remembers the files of interest at or below `root`.
    pub(super) fn remember_below(&self, root: &Path, depth: usize) {
        self.remember_as(root, root, depth).for_each(drop);
    }

    /// The same for a folder that we reach by another path than its `name`. It yields their names,
    /// and an error for each that is hidden from us.
    fn remember_as<'a>(
        &'a self,
        root: &'a Path,
        name: &'a Path,
        depth: usize,
    ) -> impl Iterator<Item = io::Result<PathBuf>> + 'a {
        let walk = WalkDir::new(root).max_depth(depth).into_iter();
        let entries = walk.filter_entry(|entry| {
            !NOT_SEARCHED
                .iter()
                .any(|skipped| entry.file_name() == *skipped)
        });
        entries.take(LONGEST_SEARCH).filter_map(move |entry| {
            let (path, unlisted) = match entry {
                Ok(entry) => (entry.into_path(), None),
                Err(error) => (error.path()?.to_owned(), Some(error.into_io_error()?)),
            };
            let name: PathBuf = name
                .join(path.strip_prefix(root).ok()?)
                .components()
                .collect();
            let error = match unlisted {
                Some(error) if self.is_sensitive_folder(&name) => error,
                None if self.is_of_interest(&name) => match self.remember(&path, &name) {
                    Ok(is_file) => return is_file.then_some(Ok(name)),
                    Err(error) => error,
                },
                _ => return None,
            };
            is_hidden(&path, &error).then_some(Err(error))
        })
    }

    /// Such as `.aws`, where a file is sensitive for lying there.
    fn is_sensitive_folder(&self, folder: &Path) -> bool {
        self.is_of_interest(&folder.join("config"))
    }

    /// The usual places, which may be links to files with harmless names, as dotfile managers make them.
    pub fn remember_the_usual(&self) {
        for folder in [&self.scope.home, &self.scope.project] {
            self.remember_below(folder, 1);
            let entries = std::fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path());
            for inner in entries.filter(|inner| self.is_sensitive_folder(inner)) {
                self.remember_below(&inner, 2);
            }
        }
        let literal: Vec<PathBuf> = self
            .rules
            .read()
            .iter()
            .filter(|rule| rule.is_literal())
            .map(|rule| rule.root().into())
            .collect();
        literal.iter().for_each(|file| self.remember_below(file, 0));
    }
}

/// A name in a call, and the file that has it now.
struct Named {
    name: PathBuf,
    file: Option<OwnedFd>,
}

impl Named {
    /// The kernel refuses a name that leads nowhere. It may not refuse one that we are denied.
    fn unless_hidden(found: io::Result<Self>) -> io::Result<Option<Self>> {
        match found {
            Err(error) if is_denial(&error) => Err(error),
            found => Ok(found.ok()),
        }
    }

    fn following(caller: &Caller<'_>, argument: PathArgument) -> io::Result<Self> {
        let file = caller.file(argument)?;
        Ok(Self {
            name: path_of(&file)?,
            file: Some(file),
        })
    }

    /// A symbolic link counts as no file: moving one moves nothing that it leads to.
    fn itself(caller: &Caller<'_>, argument: PathArgument) -> io::Result<Self> {
        let (folder, name) = caller.entry(argument)?;
        let file = rustix::fs::openat2(
            &folder,
            &name,
            HANDLE,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        );
        Ok(Self {
            name: path_of(&folder)?.join(name),
            file: match file.map_err(io::Error::from) {
                Err(error) if is_denial(&error) => return Err(error),
                file => file.ok(),
            },
        })
    }
}

impl Files {
    /// A folder is searched if it is sensitive as a whole, or in any case with `search`.
    fn remember_named(
        &self,
        Named { name, file }: &Named,
        search: bool,
    ) -> io::Result<Vec<PathBuf>> {
        let Some(file) = file else {
            return Ok(Vec::new());
        };
        let search = search
            && !name
                .iter()
                .any(|part| NOT_SEARCHED.iter().any(|skipped| part == *skipped));
        let depth = if search || self.is_sensitive_folder(name) {
            usize::MAX
        } else {
            0
        };
        self.remember_as(&link_to(file), name, depth).collect()
    }
}

impl Monitor {
    /// Another thread could swap a path after we have looked, which is why the usual places are
    /// known from the start.
    pub(in crate::sandbox::monitor) fn before_rename(
        &self,
        caller: &Caller<'_>,
        call: Renaming,
    ) -> io::Result<Answer> {
        let from = if call.follows {
            Named::following(caller, call.from)
        } else {
            Named::itself(caller, call.from)
        };
        let (Some(from), files) = (Named::unless_hidden(from)?, &self.files) else {
            return Ok(Answer::Proceed);
        };
        let mut touched = files.remember_named(&from, true)?;
        if let Some(to) = Named::unless_hidden(Named::itself(caller, call.to))? {
            if call
                .flags
                .is_some_and(|flags| caller.int(flags) as u32 & libc::RENAME_EXCHANGE != 0)
            {
                touched.extend(files.remember_named(&to, true)?);
            }
            // What was harmless under its old name may be ignored by now.
            if files.is_of_interest(&to.name) || files.is_sensitive_folder(&to.name) {
                files.heed_all(&mut files.known.lock());
            }
            touched.push(to.name);
        }
        // Moving a ruled file would take it from under its rule, and replacing one is a write.
        touched.dedup();
        let allows = |name: &PathBuf| {
            caller.asks(|asker| {
                self.judge
                    .allows(Question::open(name, asker.process), asker)
            })
        };
        let allowed = touched
            .iter()
            .filter(|name| files.is_ruled(name))
            .all(allows);
        Ok(if allowed {
            Answer::Proceed
        } else {
            Answer::Fail(libc::EACCES)
        })
    }

    pub(in crate::sandbox::monitor) fn before_bind_mount(
        &self,
        caller: &Caller<'_>,
        source: PathArgument,
    ) -> io::Result<Answer> {
        if let Some(source) = Named::unless_hidden(Named::following(caller, source))? {
            self.files.remember_named(&source, false)?;
        }
        Ok(Answer::Proceed)
    }

    /// Before Linux 6.5, an open through an overlay raises no event for the file below it.
    pub(in crate::sandbox::monitor) fn before_new_file_system(
        &self,
        caller: &Caller<'_>,
        kind: usize,
    ) -> Answer {
        match caller.path(syscalls::plain(kind)) {
            Ok(kind) if kind == Path::new("overlay") => {
                self.refuse(caller, "mount(overlay)".to_owned(), libc::ENODEV)
            }
            _ => Answer::Proceed,
        }
    }
}
