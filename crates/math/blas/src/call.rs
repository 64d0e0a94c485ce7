//! One call of an exported function: what a handler is given, and what happens around it.

use std::ops::Deref;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;

use wavetank_hip_client::{Stream, lock};

use crate::arguments::{Arguments, Entry, Handler};
use crate::handle::Handle;
use crate::host;
use crate::operands::Scalar;
use crate::status::{Result, Status, guarded, log};
use crate::types::Type;
use crate::workspace::Workspace;

/// The arguments of a call, with its handle. The handle's device is current.
pub struct Call<'a> {
    arguments: Arguments<'a>,
    pub handle: &'a Handle,
}

/// The body of every function of the table.
#[inline(never)]
pub fn enter(entry: &'static Entry, handle: Option<&Handle>, words: &[i64]) -> Status {
    let arguments = Arguments { entry, words };
    let status = guarded(|| match (entry.form.handler, handle) {
        (Handler::WithoutHandle(handler), _) => handler(&arguments),
        (_, None) => Err(Status::InvalidHandle),
        (
            Handler::Routine(handler) | Handler::RoutineWithWorkspace(handler) | Handler::Setting(handler),
            Some(handle),
        ) => {
            let _turn = lock(&handle.turn);
            if handle.traces() {
                log(arguments);
            }
            handle.device.while_current(|| Ok(Call { arguments, handle }.run(handler)))?
        }
    });
    if arguments.is_internal() && !matches!(status, Status::Success | Status::SizeUnchanged) {
        log(format_args!("{arguments} failed with {status:?}. rocSOLVER would ignore that and give wrong results"));
        std::process::abort();
    }
    status
}

impl Call<'_> {
    fn run(&self, handler: fn(&Call) -> Result<()>) -> Result<()> {
        match (self.entry.form.handler, self.is_size_query()) {
            (Handler::Setting(_), _) => handler(self),
            (Handler::Routine(_), true) => Err(Status::SizeUnchanged),
            (_, true) => handler(self).and(Err(Status::SizeUnchanged)),
            (_, false) => {
                let [start, stop] = self.handle.events.each_ref().map(|event| event.load(Relaxed));
                host::record(self.stream(), start)?;
                handler(self)?;
                host::record(self.stream(), stop)
            }
        }
    }

    pub fn stream(&self) -> Stream {
        self.handle.stream()
    }

    /// Whether scalars and results are in device memory.
    pub fn has_device_pointers(&self) -> bool {
        self.handle.has_device_pointers()
    }

    /// A scalar, on the side that the pointer mode says.
    pub fn scalar(&self, name: &str) -> Scalar {
        self.scalar_of(name, self.element_type(name))
    }

    /// The same, for a pointer that has no type in the table.
    pub fn scalar_of(&self, name: &str, ty: Type) -> Scalar {
        // A size query may pass any pointer.
        let unreadable = self.has_device_pointers() || self.is_size_query();
        Scalar::at(self.address(name), ty, unreadable).with_stride(self.stride(name))
    }

    /// Whether the caller only asks how much workspace the call needs.
    pub fn is_size_query(&self) -> bool {
        self.handle.workspace().query.is_some()
    }

    /// The address of `bytes` bytes of device memory, for this call alone. A call asks once, for all that it needs.
    ///
    /// In a size query this notes the need, and ends the call with the query's status.
    pub fn workspace(&self, bytes: i64) -> Result<u64> {
        let mut workspace = self.own_workspace();
        match workspace.query {
            Some(_) => Err(workspace.note(bytes as usize)),
            None => workspace.reserve(bytes as usize, self.stream()),
        }
    }

    /// The most that [`Self::workspace`] can give.
    pub fn available_workspace(&self) -> usize {
        if self.is_size_query() { usize::MAX } else { self.own_workspace().available() }
    }

    fn own_workspace(&self) -> MutexGuard<'_, Workspace> {
        if self.is_internal() { lock(&self.handle.internal_workspace) } else { self.handle.workspace() }
    }
}

impl<'a> Deref for Call<'a> {
    type Target = Arguments<'a>;

    fn deref(&self) -> &Arguments<'a> {
        &self.arguments
    }
}
