//! `rocblas_device_malloc_*`, through which other libraries borrow parts of a handle's workspace.
#![allow(unsafe_code, reason = "they are exported under their C names, and two are variadic")]

use crate::handle::Handle;
use crate::host;
use crate::status::{Result, Status, guarded};
use crate::workspace::ALIGNMENT;

/// `rocblas_device_malloc_base`. Loans end in the reverse of the order that they began in.
struct Loan {
    handle: &'static Handle,
    bytes: usize,
    addresses: Vec<u64>,
}

/// The arguments of a variadic function that takes only integers and pointers, and a handle first.
#[repr(C)]
struct Variadic {
    handle: Option<&'static Handle>,
    registers: [usize; 5],
    stack: *const usize,
}

impl Variadic {
    /// The argument at `position`, counted after the handle.
    fn get(&self, position: usize) -> usize {
        // SAFETY: callers ask only for as many arguments as the count among them promises.
        self.registers.get(position).copied().unwrap_or_else(|| unsafe { *self.stack.add(position - 5) })
    }

    /// The aligned sizes that follow the count at `position`, and their sum.
    fn sizes(&self, position: usize) -> Result<(Vec<usize>, usize)> {
        let aligned = (1..=self.get(position)).map(|at| self.get(position + at).checked_next_multiple_of(ALIGNMENT));
        let sizes: Vec<usize> = aligned.collect::<Option<_>>().ok_or(Status::MemoryError)?;
        let total = sizes.iter().fold(0, |total: usize, size| total.saturating_add(*size));
        Ok((sizes, total))
    }
}

/// Stable Rust cannot define a variadic function, so this one gathers its arguments into a `Variadic` for `$body`.
macro_rules! variadic {
    ($name:ident, $body:ident) => {
        #[cfg(target_arch = "x86_64")]
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            // Seven pushes leave the stack aligned for the call.
            std::arch::naked_asm!(
                "lea rax, [rsp + 8]",
                "push rax; push r9; push r8; push rcx; push rdx; push rsi; push rdi",
                "mov rdi, rsp",
                "call {}",
                "add rsp, 56",
                "ret",
                sym $body
            )
        }
    };
}

variadic!(rocblas_set_optimal_device_memory_size_impl, note_sizes);
variadic!(rocblas_device_malloc_alloc, lend);

extern "C" fn note_sizes(arguments: &Variadic) -> Status {
    guarded(|| Err(arguments.handle.ok_or(Status::InvalidHandle)?.workspace().note(arguments.sizes(0)?.1)))
}

extern "C" fn lend(arguments: &Variadic) -> Status {
    guarded(|| {
        let (handle, result) = (arguments.handle.ok_or(Status::InvalidHandle)?, arguments.get(0) as u64);
        // SAFETY: the interface has this argument point to a pointer.
        unsafe { host::write(result, &0usize.to_ne_bytes()) }?;
        let (sizes, bytes) = arguments.sizes(1)?;
        Status::InvalidSize.when(sizes.is_empty())?;
        let mut workspace = handle.workspace();
        let mut next = handle.device.while_current(|| Ok(workspace.reserve(bytes, handle.stream())))??;
        workspace.lent += bytes;
        let addresses = Vec::from_iter(sizes.into_iter().map(|size| {
            next += size as u64;
            if size == 0 { 0 } else { next - size as u64 }
        }));
        // SAFETY: the interface has this argument point to a pointer.
        unsafe {
            host::write(result, &(Box::into_raw(Box::new(Loan { handle, bytes, addresses })) as usize).to_ne_bytes())
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocblas_device_malloc_success(loan: Option<&Loan>) -> bool {
    loan.is_some()
}

/// The address of a loan that has only one part.
#[unsafe(no_mangle)]
extern "C" fn rocblas_device_malloc_ptr(loan: Option<&Loan>, result: u64) -> Status {
    rocblas_device_malloc_get(loan.filter(|loan| loan.addresses.len() == 1), 0, result)
}

#[unsafe(no_mangle)]
extern "C" fn rocblas_device_malloc_get(loan: Option<&Loan>, index: usize, result: u64) -> Status {
    let address = loan.and_then(|loan| loan.addresses.get(index));
    // SAFETY: the interface has this argument point to a pointer.
    guarded(|| unsafe { host::write(result, &address.ok_or(Status::InvalidPointer)?.to_ne_bytes()) })
}

#[unsafe(no_mangle)]
extern "C" fn rocblas_device_malloc_free(loan: Option<Box<Loan>>) -> Status {
    guarded(|| {
        if let Some(loan) = loan {
            loan.handle.workspace().lent -= loan.bytes;
        }
        Ok(())
    })
}
