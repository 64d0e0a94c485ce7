//! Whether anything on the host's side can still write to memory that a kernel waits on.

use std::fs;
use std::ops::Range;
use std::path::Path;

use crate::host::areas::{self, Area};
use crate::memory::AddressSpace;
use crate::memory::unified::is_the_programs;

/// The driver's threads that only run kernels or watch doorbells. The device accounts for those.
const OWN_THREADS: [&str; 3] = ["wavetank", "wavetank queue", "wavetank poll"];
const COPY_THREAD: &str = "wavetank copy";

/// True unless each of the program's threads waits for the GPU, or for another thread with no time limit, and no other
/// process shares memory with a GPU. Whatever can't be found out counts as a yes.
///
/// `driver` is where the driver keeps its state. Its waits for the GPU all sleep on words in there.
pub(crate) fn host_may_write(driver: &Range<u64>, space: &AddressSpace) -> bool {
    let all_wait = fs::read_dir("/proc/self/task").is_ok_and(|mut threads| {
        threads.all(|thread| thread.is_ok_and(|thread| is_waiting(&thread.path(), driver) == Some(true)))
    });
    !all_wait || shares_memory(space) != Some(false)
}

fn is_waiting(thread: &Path, driver: &Range<u64>) -> Option<bool> {
    let name = fs::read(thread.join("comm")).ok()?;
    let name = String::from_utf8_lossy(name.trim_ascii_end());
    if OWN_THREADS.contains(&&*name) {
        return Some(true);
    }
    // The call's number, then its arguments in hexadecimal; see proc_pid_syscall(5).
    let call = fs::read_to_string(thread.join("syscall")).ok()?;
    let [number, word, _, _, time_limit, ..] = call.split(' ').collect::<Vec<_>>()[..] else { return None };
    let is_endless = hex(time_limit)? == 0 || name == COPY_THREAD;
    Some(number.parse() == Ok(libc::SYS_futex) && (is_endless || driver.contains(&hex(word)?)))
}

fn shares_memory(space: &AddressSpace) -> Option<bool> {
    let is_for_gpu = |area: &Area| {
        let is_device_node = ["wavetank kfd", "wavetank renderD"].iter().any(|name| area.name.contains(name));
        !is_device_node && space.is_reachable(&area.range) || space.is_unified() && is_the_programs(area)
    };
    Some(areas::overlapping(&(0..u64::MAX)).ok()?.iter().any(|area| area.is_shared && is_for_gpu(area)))
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}
