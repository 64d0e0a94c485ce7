//! The C library's functions that hand a buffer to the kernel. A system call fails on a page that the driver watches,
//! where the program's own access would only be noticed, so the driver opens those pages first.

use core::ffi::c_void;

use crate::link::loaded_driver;
use crate::{WideArguments, invoke_wide};

/// Where a function's arguments have its buffers.
#[derive(Clone, Copy)]
enum Buffers {
    /// The address and the size.
    Plain(usize, usize),
    /// The address comes first, and these two multiply to the size.
    Items(usize, usize),
    /// The second argument is an array of `iovec`, and the third its length.
    Vector,
    /// The second argument is a `msghdr`.
    Message,
}

use Buffers::{Items, Message, Plain, Vector};

/// The `iovec`s of a call.
unsafe fn each_buffer(buffers: Buffers, arguments: &[usize], mut visit: impl FnMut(usize, usize)) {
    const MOST_VECTORS: usize = 1024;
    let (array, count) = match buffers {
        Plain(address, size) => return visit(arguments[address], arguments[size]),
        Items(size, count) => return visit(arguments[0], arguments[size].saturating_mul(arguments[count])),
        Vector => (arguments[1], arguments[2] as u32 as usize),
        // SAFETY: the caller gives a message or null.
        Message => unsafe { (arguments[1] as *const [usize; 4]).as_ref() }.map_or((0, 0), |it| (it[2], it[3])),
    };
    if array != 0 && count <= MOST_VECTORS {
        // SAFETY: the caller gives an array of this length.
        for &[address, size] in unsafe { core::slice::from_raw_parts(array as *const [usize; 2], count) } {
            visit(address, size);
        }
    }
}

/// `described` is the part of `arguments` that `buffers` speaks of.
#[inline(never)]
unsafe fn lend(
    real: *mut c_void,
    arguments: &WideArguments,
    described: &[usize],
    buffers: Buffers,
    fills: bool,
) -> usize {
    // SAFETY: the program's own call.
    unsafe {
        let Some(observer) = loaded_driver().map(|driver| &driver.observer) else {
            return invoke_wide(real, arguments);
        };
        let mut is_lent = false;
        each_buffer(buffers, described, |address, size| is_lent |= (observer.lending)(address, size, fills));
        let result = invoke_wide(real, arguments);
        if is_lent {
            (observer.lent)();
        }
        result
    }
}

macro_rules! io_hooks {
    ($($fills:literal, $buffers:expr => $($name:ident)+;)+) => {
        mod real {
            $($(pub fn $name() -> *mut core::ffi::c_void {
                hidden!($name in "libc.so")
            })+)+
        }

        $($(wide_hook!($name, |arguments| lend(real::$name(), arguments, arguments, $buffers, $fills));)+)+

        pub fn find_functions() {
            $($(real::$name();)+)+
        }
    };
}

io_hooks! {
    true, Plain(1, 2) => read pread pread64 recv recvfrom __read_chk __pread_chk __pread64_chk __recv_chk __recvfrom_chk;
    true, Plain(0, 1) => getrandom getentropy;
    true, Items(1, 2) => fread fread_unlocked;
    true, Items(2, 3) => __fread_chk __fread_unlocked_chk;
    true, Vector => readv preadv preadv64 preadv2 preadv64v2 process_vm_readv;
    true, Message => recvmsg;
    false, Plain(1, 2) => write pwrite pwrite64 send sendto;
    false, Items(1, 2) => fwrite fwrite_unlocked;
    false, Vector => writev pwritev pwritev64 pwritev2 pwritev64v2 process_vm_writev vmsplice;
    false, Message => sendmsg;
}
