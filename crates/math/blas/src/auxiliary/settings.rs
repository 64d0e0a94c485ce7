//! The state of a handle and of its workspace, and the library's version.
#![allow(unsafe_code, reason = "it uses the caller's host pointers")]

use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::arguments::Arguments;
use crate::call::Call;
use crate::host;
use crate::status::{Result, Status};

/// The release of rocBLAS whose interface this is.
const RELEASE: &str = if cfg!(rocblas5) { "5.2.0" } else { "4.4.1" };
/// The version's fourth field, and its terminator.
const BUILD: &str = concat!("wavetank-", env!("CARGO_PKG_VERSION"), "\0");

pub fn set_stream(call: &Call) -> Result<()> {
    let stream = call.address("stream");
    // Any question about a stream shows whether HIP knows it.
    Status::InvalidValue.when(stream != 0 && host::stream(stream).is_capturing().is_err())?;
    call.handle.stream.store(stream, Relaxed);
    Ok(())
}

pub fn get_stream(call: &Call) -> Result<()> {
    // SAFETY: the interface has this argument point to a value of this type.
    unsafe { host::write(call.address("stream"), &call.handle.stream.load(Relaxed).to_ne_bytes()) }
}

/// The mode that the function's one parameter is named after, and the argument.
fn mode<'a>(call: &Call<'a>) -> (&'a AtomicI32, i64) {
    let handle = call.handle;
    let mode = match call.entry.form.parameters[0].name {
        "pointer_mode" => &handle.pointer_mode,
        "atomics_mode" => &handle.atomics_mode,
        "math_mode" => &handle.math_mode,
        "metric" => &handle.performance_metric,
        other => unreachable!("a handle has no {other}"),
    };
    (mode, call.words[0])
}

pub fn set_mode(call: &Call) -> Result<()> {
    let (mode, value) = mode(call);
    mode.store(value as i32, Relaxed);
    Ok(())
}

pub fn get_mode(call: &Call) -> Result<()> {
    let (mode, address) = mode(call);
    // SAFETY: the interface has this argument point to a value of this type.
    unsafe { host::write(address as u64, &mode.load(Relaxed).to_ne_bytes()) }
}

/// xf32 is a permission to lose precision, which no kernel here uses. As in rocBLAS on a GPU without it, asking for it
/// succeeds and leaves the mode as it was.
pub fn set_math_mode(_: &Call) -> Result<()> {
    Ok(())
}

pub fn set_events(call: &Call) -> Result<()> {
    call.handle.events[0].store(call.address("start"), Relaxed);
    call.handle.events[1].store(call.address("stop"), Relaxed);
    Ok(())
}

pub fn set_fitness_query(call: &Call) -> Result<()> {
    if call.address("fitness") == 0 { Ok(()) } else { Err(call.not_implemented("rating Tensile's solutions")) }
}

pub fn start_size_query(call: &Call) -> Result<()> {
    let query = &mut call.handle.workspace().query;
    Status::SizeQueryMismatch.when(query.is_some())?;
    *query = Some(0);
    Ok(())
}

pub fn stop_size_query(call: &Call) -> Result<()> {
    let query = &mut call.handle.workspace().query;
    give_size(call.address("size"), query.ok_or(Status::SizeQueryMismatch)?)?;
    *query = None;
    Ok(())
}

pub fn get_memory_size(call: &Call) -> Result<()> {
    give_size(call.address("size"), call.handle.workspace().size)
}

pub fn set_memory_size(call: &Call) -> Result<()> {
    call.handle.workspace().fix_size(call.int("size") as usize)
}

pub fn set_workspace(call: &Call) -> Result<()> {
    call.handle.workspace().adopt(call.address("addr"), call.int("size") as usize)
}

pub fn get_version(call: &Arguments) -> Result<()> {
    give_text(call, &format!("{RELEASE}.{BUILD}"))
}

pub fn get_version_size(call: &Arguments) -> Result<()> {
    give_size(call.address("len"), format!("{RELEASE}.{BUILD}").len())
}

/// What rocBLAS calls its commit hash.
pub fn get_build(call: &Arguments) -> Result<()> {
    give_text(call, BUILD)
}

pub fn get_build_size(call: &Arguments) -> Result<()> {
    give_size(call.address("len"), BUILD.len())
}

/// Answers how much scratch memory to pass to an internal function: none of any kind.
pub fn no_scratch(call: &Arguments) -> Result<()> {
    let sizes = ["scratch", "scratch_array", "least_scratch", "inverses", "inverses_array"];
    sizes.into_iter().filter(|name| call.has(name)).try_for_each(|name| give_size(call.address(name), 0))
}

fn give_text(call: &Arguments, text: &str) -> Result<()> {
    Status::InvalidPointer.when(call.address("buf") == 0)?;
    Status::InvalidSize.when((call.int("len") as usize) < text.len())?;
    // SAFETY: the interface has this argument point to `len` bytes.
    unsafe { host::write(call.address("buf"), text.as_bytes()) }
}

fn give_size(address: u64, size: usize) -> Result<()> {
    // SAFETY: callers pass an argument that the interface has point to a `size_t`.
    unsafe { host::write(address, &size.to_ne_bytes()) }
}
