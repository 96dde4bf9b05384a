//! Loads the kernel programs and attaches them to the session's cgroup.

mod events;

use std::fs::File;

use anyhow::{Context, Result, bail};
use aya::programs::{CgroupAttachMode, CgroupSkbAttachType, Program};
use aya::{Ebpf, EbpfLoader};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

pub use self::events::{Events, Ring, Shared};

static OBJECT: &[u8] = aya::include_bytes_aligned!("programs.o");

/// The attached programs. Nothing is pinned, so they go when this does or when its process dies.
pub struct Attached(#[expect(dead_code, reason = "it owns the links")] Ebpf);

pub fn attach(cgroup: &File, session_cookie: u64) -> Result<(Attached, Events)> {
    let mut loader = loader_without_kernel_types()?;
    let mut ebpf = loader
        .override_global("SESSION_NETNS", &session_cookie, true)
        .load(OBJECT)?;
    let events = Events::take_from(&mut ebpf)?;
    for (name, program) in ebpf.programs_mut() {
        attach_one(program, cgroup).with_context(|| name.to_owned())?;
    }
    Ok((Attached(ebpf), events))
}

/// A new loader parses all of the kernel's type information, which takes longer than the rest of a
/// session's set-up. Our programs need none of it, and the only way to decline is a failing `open`.
fn loader_without_kernel_types<'a>() -> Result<EbpfLoader<'a>> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, 0, hard)?;
    let loader = EbpfLoader::new();
    setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
    Ok(loader)
}

fn attach_one(program: &mut Program, cgroup: &File) -> Result<()> {
    // Links always run beside the programs of parent cgroups, and refuse any other mode.
    let mode = CgroupAttachMode::Single;
    macro_rules! attach {
        ($program:ident $(, $direction:expr)?) => {{
            $program.load()?;
            $program.attach(cgroup, $($direction,)? mode)?;
        }};
    }
    match program {
        Program::CgroupSockAddr(program) => attach!(program),
        Program::CgroupSock(program) => attach!(program),
        Program::SockOps(program) => attach!(program),
        Program::CgroupSkb(program) => attach!(program, CgroupSkbAttachType::Egress),
        _ => bail!("not a cgroup program"),
    }
    Ok(())
}
