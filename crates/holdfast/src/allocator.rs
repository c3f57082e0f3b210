//! Settings for the C library's allocator, whose defaults keep what a large list or audit needed.

/// Call it before any thread starts.
#[cfg(target_env = "gnu")]
#[expect(
    unsafe_code,
    reason = "the only other way is the environment, which HAProxy inherits"
)]
pub(crate) fn tune() {
    use nix::libc::{M_ARENA_MAX, M_MMAP_THRESHOLD, mallopt};

    // SAFETY: the calls take plain numbers, and no other thread is allocating.
    unsafe {
        // What one thread frees, any other can use.
        mallopt(M_ARENA_MAX, 1);
        // Left alone, this rises to the largest block ever freed, and such blocks are then kept.
        mallopt(M_MMAP_THRESHOLD, 128 * 1024);
    }
}

#[cfg(not(target_env = "gnu"))]
pub(crate) fn tune() {}
