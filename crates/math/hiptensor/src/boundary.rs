//! The edge of the library: exported functions, and the pointers that C passes to them.
//!
//! Objects cross as `Option<&T>` and `Option<Box<T>>`, which are C pointers. The other pointer types here have no
//! constructor: one exists only because C passed it, with the promises that the header asks for.

use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char};
use std::fmt;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use crate::logger::{self, Level};
use crate::status::{Failure, Result, Status};

/// Exports a C function under the library's symbol version.
macro_rules! export {
    (fn $name:ident($($parameter:ident: $type:ty),* $(,)?) -> $result:ty $body:block) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $type),*) -> $result $body

        #[cfg(symbol_versions)]
        std::arch::global_asm!(concat!(".symver ", stringify!($name), ", ", stringify!($name), "@@@HIPTENSOR_1.0"));
    };
}

/// Exports C functions that return a status. Each body gives a [`Result`], and runs in [`guarded`].
macro_rules! entries {
    ($(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        export! {
            fn $name($($parameter: $type),*) -> $crate::status::Status {
                let arguments = $crate::logger::wants($crate::logger::Level::Api).then(|| {
                    let arguments: &[String] =
                        &[$(format!("{}={}", stringify!($parameter), $crate::boundary::Traced::traced(&$parameter))),*];
                    arguments.join(", ")
                });
                $crate::boundary::guarded(stringify!($name), arguments, || $body)
            }
        }
    )*};
}

thread_local! {
    static FUNCTION: Cell<&'static str> = const { Cell::new("") };
}

/// The exported function that this thread is in.
pub fn current_function() -> &'static str {
    FUNCTION.get()
}

/// Runs the body of an exported function. A failure is logged, and a panic becomes one.
pub fn guarded(function: &'static str, arguments: Option<String>, body: impl FnOnce() -> Result<()>) -> Status {
    let outer = FUNCTION.replace(function);
    if let Some(arguments) = arguments {
        logger::log(Level::Api, || arguments);
    }
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Status::InternalError.because(format!("a bug in wavetank: {}", text.unwrap_or("a panic"))))
    });
    let status = result.map_or_else(
        |Failure { status, reason }| {
            logger::log(Level::Error, || format!("{reason} ({})", status.name().to_string_lossy()));
            status
        },
        |()| Status::Success,
    );
    FUNCTION.set(outer);
    status
}

/// An argument as the API trace shows it.
pub trait Traced {
    fn traced(&self) -> String;
}

macro_rules! traced {
    ($([$($generic:ident)?] $type:ty => |$it:ident| $text:expr;)*) => {$(
        impl$(<$generic>)? Traced for $type {
            fn traced(&self) -> String {
                let $it = self;
                $text
            }
        }
    )*};
}

traced! {
    [] i32 => |it| it.to_string();
    [] u32 => |it| it.to_string();
    [] u64 => |it| it.to_string();
    [] usize => |it| it.to_string();
    [T] Option<&T> => |it| address_of(*it);
    [T] Option<&mut T> => |it| address_of(it.as_deref());
    [T] Option<Box<T>> => |it| address_of(it.as_deref());
    [T] Out<'_, T> => |it| address_of(it.0.as_deref());
    [T] Array<T> => |it| format!("{:p}", it.0);
    [] Payload => |it| format!("{:p}", it.0);
    [] Address => |it| format!("{:#x}", it.0);
    [] FileName => |it| it.get().map_or("null".into(), |path| path.display().to_string());
    [] wavetank_tensor::hip::Stream => |it| format!("{:p}", it.as_raw());
    [] logger::File => |it| format!("{:p}", it.0);
    [] Option<logger::Callback> => |it| format!("{:#x}", it.map_or(0, |callback| callback as usize));
}

fn address_of<T>(object: Option<&T>) -> String {
    format!("{:p}", object.map_or(std::ptr::null(), std::ptr::from_ref))
}

/// A handle, descriptor or plan that must not be null.
pub fn needed<T>(object: Option<T>, name: impl fmt::Display) -> Result<T> {
    object.ok_or_else(|| Status::NotInitialized.because(format!("{name} is null")))
}

/// Where a result goes.
#[repr(transparent)]
pub struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

/// Where a new object goes.
pub type New<'a, T> = Out<'a, Option<Box<T>>>;

impl<T> Out<'_, T> {
    pub fn is_null(&self) -> bool {
        self.0.is_none()
    }

    pub fn set(self, name: &str, value: T) -> Result<()> {
        needed(self.0, name)?.write(value);
        Ok(())
    }
}

impl<T> New<'_, T> {
    /// Stores the object that `make` gives; or null, which is safe to destroy, if it fails.
    pub fn make(self, name: &str, make: impl FnOnce() -> Result<T>) -> Result<()> {
        let place = needed(self.0, name)?.write(None);
        *place = Some(Box::new(make()?));
        Ok(())
    }
}

/// Plain numbers in host memory, whose count other arguments give.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Array<T>(*const T);

impl<T: Copy> Array<T> {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The elements. The pointer may be null only if there are none.
    pub fn get(self, count: usize) -> Option<Vec<T>> {
        // SAFETY: the caller of the C function promises `count` elements behind a pointer that isn't null.
        let element = |index| unsafe { self.0.add(index).read_unaligned() };
        (count == 0 || !self.is_null()).then(|| (0..count).map(element).collect())
    }
}

/// Host memory for an attribute's value.
#[repr(transparent)]
pub struct Payload(*mut u8);

impl Payload {
    /// Stores `bytes`, if the memory has exactly their `size`.
    pub fn set(self, size: usize, bytes: &[u8]) -> Result<()> {
        if self.0.is_null() || size != bytes.len() {
            return Err(wrong_payload(self.0.is_null(), size, &[bytes.len()]));
        }
        // SAFETY: the caller of the C function promises `size` writable bytes, which are not ours.
        unsafe { self.0.copy_from_nonoverlapping(bytes.as_ptr(), size) };
        Ok(())
    }
}

pub fn wrong_payload(is_null: bool, size: usize, sizes: &[usize]) -> Failure {
    let sizes: Vec<_> = sizes.iter().map(usize::to_string).collect();
    Status::InvalidValue.because(match is_null {
        true => "buf is null".into(),
        false => format!("sizeInBytes is {size}, but the attribute has {}", sizes.join(" or ")),
    })
}

/// A device pointer.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Address(pub u64);

/// A C string that names a file.
#[repr(transparent)]
pub struct FileName(*const c_char);

impl FileName {
    pub fn c_str(&self) -> Option<&CStr> {
        // SAFETY: the caller of the C function promises a string behind a pointer that isn't null.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }).filter(|name| !name.is_empty())
    }

    pub fn get(&self) -> Result<&Path> {
        let name = self.c_str().ok_or_else(|| Status::IoError.because("the file's name is null or empty"))?;
        Ok(Path::new(OsStr::from_bytes(name.to_bytes())))
    }
}
