//! Gives the driver the first look at the signals by which it watches the host's accesses. The program keeps its own
//! handlers, which get every signal that isn't the driver's.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering};

use crate::Observer;
use crate::link::{errno, failure, loaded_driver};

const SIGTRAP: c_int = 5;
const SIGSEGV: c_int = 11;
const WATCHED: [c_int; 2] = [SIGTRAP, SIGSEGV];
const SIG_DFL: usize = 0;
const SIG_IGN: usize = 1;
const SIG_UNBLOCK: c_int = 1;
const SA_SIGINFO: u32 = 4;
const SA_RESTART: u32 = 1 << 28;
const SA_NODEFER: u32 = 1 << 30;
const SA_RESETHAND: u32 = 1 << 31;

type Set = [u64; 16];
type Handler = unsafe extern "C" fn(c_int, *mut [c_int; 3], *mut c_void);
type Mask = unsafe extern "C" fn(c_int, *const Set, *mut Set) -> c_int;

/// `struct sigaction`
#[derive(Clone, Copy)]
#[repr(C)]
struct Action {
    handler: usize,
    mask: Set,
    flags: u32,
    restorer: usize,
}

const DEFAULT: Action = Action { handler: SIG_DFL, mask: [0; 16], flags: 0, restorer: 0 };

unsafe extern "C" {
    safe fn raise(signal: c_int) -> c_int;
}

static IS_TAKEN_OVER: AtomicBool = AtomicBool::new(false);
/// What the program has asked for. As with any handler, it must not change one while another thread takes the signal.
static mut PROGRAMS: [Action; 2] = [DEFAULT; 2];

fn programs(signal: c_int) -> *mut Action {
    (&raw mut PROGRAMS).cast::<Action>().wrapping_add(usize::from(signal == SIGSEGV))
}

pub fn find_functions() {
    // SAFETY: it changes nothing.
    unsafe { real_sigaction(SIGSEGV, core::ptr::null(), core::ptr::null_mut()) };
    real_masks();
}

unsafe fn real_sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: this is its signature in libc.
    unsafe { real!(sigaction: unsafe extern "C" fn(c_int, *const Action, *mut Action) -> c_int)(signal, new, old) }
}

fn real_masks() -> [Mask; 2] {
    // SAFETY: this is their signature in libc.
    unsafe { [real!(pthread_sigmask: Mask), real!(sigprocmask: Mask)] }
}

pub fn take_over(observer: &Observer) {
    if !IS_TAKEN_OVER.load(Ordering::Relaxed)
        && (observer.watches_host)()
        && !IS_TAKEN_OVER.swap(true, Ordering::SeqCst)
    {
        for signal in WATCHED {
            let mut action = DEFAULT;
            // SAFETY: the program's action goes back in, behind ours.
            unsafe {
                real_sigaction(signal, core::ptr::null(), &mut action);
                install(signal, action);
            }
        }
    }
}

unsafe fn install(signal: c_int, action: Action) -> c_int {
    // The program's handler may itself touch a watched page.
    let flags = action.flags & !SA_RESETHAND | SA_SIGINFO | SA_NODEFER;
    // SAFETY: `handle` has the signature that `SA_SIGINFO` asks for.
    unsafe {
        programs(signal).write_volatile(action);
        let ours =
            Action { handler: handle as *const () as usize, mask: without_watched(action.mask), flags, ..action };
        real_sigaction(signal, &ours, core::ptr::null_mut())
    }
}

fn without_watched(mut set: Set) -> Set {
    for signal in WATCHED {
        set[0] &= !(1 << (signal - 1));
    }
    set
}

unsafe extern "C" fn handle(signal: c_int, info: *mut [c_int; 3], context: *mut c_void) {
    let before = errno();
    // SAFETY: the kernel has filled `info` and `context`, and the program's handler gets them as they are.
    unsafe {
        let is_drivers =
            loaded_driver().is_some_and(|driver| (driver.observer.signalled)(signal, info.cast(), context));
        failure(before);
        if is_drivers {
            return;
        }
        let (action, is_fault) = (programs(signal).read_volatile(), (*info)[2] > 0);
        match action.handler {
            SIG_IGN if !is_fault => {}
            SIG_DFL | SIG_IGN => {
                real_sigaction(signal, &DEFAULT, core::ptr::null_mut());
                // A bad access is made again on return.
                if signal != SIGSEGV || !is_fault {
                    raise(signal);
                }
            }
            handler => {
                if action.flags & SA_RESETHAND != 0 {
                    install(signal, DEFAULT);
                }
                core::mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
        }
    }
}

#[cfg_attr(observing, unsafe(no_mangle))]
unsafe extern "C" fn sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: the caller keeps `sigaction`'s contract.
    unsafe {
        if !WATCHED.contains(&signal) || !IS_TAKEN_OVER.load(Ordering::SeqCst) {
            return real_sigaction(signal, new, old);
        }
        let before = programs(signal).read_volatile();
        let status = new.as_ref().map_or(0, |new| install(signal, *new));
        if !old.is_null() {
            *old = before;
        }
        status
    }
}

macro_rules! signal_hooks {
    ($($name:ident: $flags:expr;)+) => {$(
        #[cfg_attr(observing, unsafe(no_mangle))]
        unsafe extern "C" fn $name(signal: c_int, handler: usize) -> usize {
            // SAFETY: the caller keeps the function's contract.
            unsafe {
                if !WATCHED.contains(&signal) || !IS_TAKEN_OVER.load(Ordering::SeqCst) {
                    return real!($name: unsafe extern "C" fn(c_int, usize) -> usize)(signal, handler);
                }
                let mut old = DEFAULT;
                sigaction(signal, &Action { handler, flags: $flags, ..DEFAULT }, &mut old);
                old.handler
            }
        }
    )+};
}

signal_hooks! {
    signal: SA_RESTART;
    __sysv_signal: SA_RESETHAND | SA_NODEFER;
}

/// A fault kills a thread that blocks its signal, and HIP's threads block all.
unsafe fn mask(real: Mask, how: c_int, new: *const Set, old: *mut Set) -> c_int {
    // SAFETY: the caller keeps the function's contract.
    unsafe {
        match new.as_ref() {
            Some(&new) if how != SIG_UNBLOCK => real(how, &without_watched(new), old),
            _ => real(how, new, old),
        }
    }
}

#[cfg_attr(observing, unsafe(no_mangle))]
unsafe extern "C" fn pthread_sigmask(how: c_int, new: *const Set, old: *mut Set) -> c_int {
    // SAFETY: the caller keeps its contract.
    unsafe { mask(real_masks()[0], how, new, old) }
}

#[cfg_attr(observing, unsafe(no_mangle))]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const Set, old: *mut Set) -> c_int {
    // SAFETY: the caller keeps its contract.
    unsafe { mask(real_masks()[1], how, new, old) }
}
