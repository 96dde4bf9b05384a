//! The system's allocator, with a count of what is in use.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};

static IN_USE: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

fn counted(block: *mut u8, bytes: usize) -> *mut u8 {
    if !block.is_null() {
        IN_USE.fetch_add(bytes, Relaxed);
    }
    block
}

// SAFETY: every call goes to `System` with its arguments unchanged, and its result comes back.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is the one that `System` asks for.
        counted(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        counted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: `block` came from `System` with this layout.
        let moved = unsafe { System.realloc(block, layout, size) };
        counted(moved, size.wrapping_sub(layout.size()))
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: `block` came from `System` with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Lets the C library reuse the buffer of a large body, whose pages it would otherwise give back and
/// fault in again for the next. These are the highest values that it can reach by itself.
#[cfg(target_env = "gnu")]
pub fn keep_large_blocks() {
    // SAFETY: `mallopt` has no preconditions.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
    }
}

/// What is in use, as a share of the limit on data that this process had at the first call.
/// Unlike the kernel's figures, it falls as soon as memory is freed. `foreign_bytes` are those
/// that C code holds.
pub fn share_in_use(foreign_bytes: usize) -> f64 {
    static LIMIT: LazyLock<u64> =
        LazyLock::new(|| getrlimit(Resource::Data).current.unwrap_or(u64::MAX));
    (IN_USE.load(Relaxed) + foreign_bytes) as f64 / *LIMIT as f64
}
