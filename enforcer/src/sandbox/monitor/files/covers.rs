//! Keeps the files of deny and ask rules shut inside a nested mount namespace.
//!
//! Before one is made, each such file is covered by a read-only overlay of itself. The copy in the
//! new namespace cannot be unmounted, and the overlay is a file system that only this session has,
//! so all opens on it can be held without making the host wait.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::sys::fanotify::{MarkFlags, MaskFlags};
use rustix::fs::CWD;
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, UnmountFlags,
};

use super::{Files, stat_at};
use crate::sandbox::files::EMPTY_FOLDERS;
use crate::sandbox::monitor::paths::{link_to, pin};

/// With more, the namespace is refused.
const MOST_COVERS: usize = 4096;

impl Files {
    pub(super) fn is_covered(&self, path: &Path) -> bool {
        self.is_ruled(path) && stat_at(CWD, path).is_ok_and(|stat| !self.is_on_own_mount(&stat))
    }

    /// Needs `CAP_SYS_ADMIN`.
    pub(super) fn cover_ruled_files(&self) -> io::Result<()> {
        let rules = self.rules.read().clone();
        let found = rules.iter().flat_map(|rule| {
            self.remember_below(rule.root(), if rule.is_literal() { 0 } else { usize::MAX })
                .filter(|path| rule.matches(path))
        });
        let bare = found
            .filter_map(|path| path.canonicalize().ok().map(|real| (real, path)))
            .filter(|(_, path)| !self.is_covered(path));
        let bare: BTreeMap<PathBuf, PathBuf> = bare.collect();
        if bare.len() > MOST_COVERS {
            return Err(io::Error::from_raw_os_error(libc::ENOSPC));
        }
        let bare: Vec<_> = bare.into_iter().collect();
        bare.chunk_by(|a, b| a.0.parent() == b.0.parent())
            .try_for_each(|files| self.cover(files))
    }

    /// Covers files of one folder, each given by its real path and the name that its rule matches.
    fn cover(&self, files: &[(PathBuf, PathBuf)]) -> io::Result<()> {
        let Some(folder) = files.first().and_then(|(real, _)| real.parent()) else {
            return Ok(());
        };
        let [empty, stage] = EMPTY_FOLDERS.map(Path::new);
        let overlay = overlay_of(&pin(folder)?, empty)?;
        let flags = MarkFlags::FAN_MARK_ADD | MarkFlags::FAN_MARK_FILESYSTEM;
        self.held
            .mark(flags, MaskFlags::FAN_OPEN_PERM, &overlay, Some("."))?;

        // Before Linux 6.15, only a mount that is attached somewhere can be bound elsewhere.
        mount::move_mount(
            &overlay,
            "",
            CWD,
            stage,
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH,
        )?;
        let covered = files.iter().try_for_each(|(real, name)| {
            let twin = link_to(&overlay).join(real.file_name().unwrap_or_default());
            self.remember(&twin, name);
            mount::mount_bind(twin, real)
        });
        mount::unmount(stage, UnmountFlags::DETACH)?;
        Ok(covered?)
    }
}

/// An overlay with no writable layer needs two others.
fn overlay_of(folder: &OwnedFd, empty: &Path) -> io::Result<OwnedFd> {
    let context = mount::fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(
        &context,
        "lowerdir",
        format!("{}:{}", link_to(folder).display(), empty.display()),
    )?;
    mount::fsconfig_create(&context)?;
    let attributes = MountAttrFlags::MOUNT_ATTR_RDONLY
        | MountAttrFlags::MOUNT_ATTR_NOSUID
        | MountAttrFlags::MOUNT_ATTR_NODEV;
    Ok(mount::fsmount(
        &context,
        FsMountFlags::FSMOUNT_CLOEXEC,
        attributes,
    )?)
}
