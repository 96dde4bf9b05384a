//! The workstation's mounts: the machine's programs, under layers that take every write.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{Mode, umask};

use crate::Lab;

/// The binary under test.
pub const ENFORCER: &str = "/usr/local/bin/enforcer";
/// The source tree, read-only.
pub const CHECKOUT: &str = "/usr/local/src/enforcer";
/// The Rust toolchain that built the lab, read-only and off `PATH`.
const TOOLCHAIN: &str = "/usr/local/lib/rust-toolchain";

const OVERLAID: [&str; 3] = ["/etc", "/usr", "/var"];
const EMPTIED: [(&str, u32); 6] = [
    ("/run", 0o755),
    ("/home", 0o755),
    ("/root", 0o700),
    ("/tmp", 0o1777),
    ("/var/tmp", 0o1777),
    ("/dev/shm", 0o1777),
];
/// What an enforcer installed on this machine would have left.
const INSTALLED_STATE: [&str; 3] = ["/etc/enforcer", "/var/lib/enforcer", "/var/log/enforcer"];

pub(crate) fn cover_the_machine() -> Result<()> {
    umask(Mode::from_bits_truncate(0o022));
    change("/", MsFlags::MS_REC | MsFlags::MS_PRIVATE)?;
    // These may lie under a folder that is about to be hidden.
    let binary = open(&built_binary()?)?;
    let checkout = open(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))?;
    let toolchain = open(&Path::new(env!("CARGO")).with_file_name(".."))?;

    // The upper layers live here, and the next tmpfs on /run hides them.
    tmpfs("/run", 0o755)?;
    OVERLAID.into_iter().try_for_each(overlay)?;
    for (folder, mode) in EMPTIED {
        tmpfs(folder, mode)?;
    }
    for folder in INSTALLED_STATE {
        if Path::new(folder).exists() {
            fs::remove_dir_all(folder)?;
        }
    }

    replace(ENFORCER, "")?;
    bind_read_only(&binary, ENFORCER)?;
    fs::create_dir_all(CHECKOUT)?;
    bind_read_only(&checkout, CHECKOUT)?;
    fs::create_dir_all(TOOLCHAIN)?;
    bind_read_only(&toolchain, TOOLCHAIN)?;
    make_read_only("/")
}

impl Lab {
    /// Puts `cargo` and `rustc` on the workstation's `PATH`.
    pub fn expose_cargo(&self) {
        for program in ["cargo", "rustc"] {
            let link = format!("ln -sf {TOOLCHAIN}/bin/{program} /usr/local/bin/");
            self.root_sh(&link).success();
        }
    }
}

/// Writes a new file, never through a link that the machine has at that path.
pub(crate) fn replace(path: &str, contents: &str) -> Result<()> {
    if fs::symlink_metadata(path).is_ok() {
        fs::remove_file(path).with_context(|| format!("cannot remove {path}"))?;
    }
    fs::write(path, contents).with_context(|| format!("cannot write {path}"))
}

pub(crate) fn tmpfs(folder: &str, mode: u32) -> Result<()> {
    mount_new("tmpfs", folder, &format!("mode={mode:o}"))
}

pub(crate) fn built_binary() -> Result<PathBuf> {
    let mut folder = std::env::current_exe()?;
    folder.pop();
    if folder.ends_with("deps") {
        folder.pop();
    }
    Ok(folder.join("enforcer"))
}

fn open(path: &Path) -> Result<File> {
    File::open(path).with_context(|| format!("cannot open {}", path.display()))
}

fn overlay(folder: &str) -> Result<()> {
    let (upper, work) = (format!("/run/upper{folder}"), format!("/run/work{folder}"));
    fs::create_dir_all(&upper)?;
    fs::create_dir_all(&work)?;
    let layers = format!("lowerdir={folder},upperdir={upper},workdir={work}");
    mount_new("overlay", folder, &layers)
}

fn mount_new(kind: &str, folder: &str, options: &str) -> Result<()> {
    let flags = MsFlags::empty();
    mount(Some(kind), folder, Some(kind), flags, Some(options))
        .with_context(|| format!("cannot mount {kind} on {folder}"))
}

fn bind_read_only(source: &File, target: &str) -> Result<()> {
    let source = format!("/proc/thread-self/fd/{}", source.as_raw_fd());
    let none = None::<&str>;
    mount(Some(source.as_str()), target, none, MsFlags::MS_BIND, none)
        .with_context(|| format!("cannot bind {target}"))?;
    make_read_only(target)
}

/// With `MS_BIND` this changes one mount of this namespace, not the file system behind it.
fn make_read_only(target: &str) -> Result<()> {
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY;
    change(target, flags)
}

fn change(target: &str, flags: MsFlags) -> Result<()> {
    let none = None::<&str>;
    mount(none, target, none, flags, none).with_context(|| format!("cannot remount {target}"))
}
