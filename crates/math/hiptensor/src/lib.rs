//! `libhiptensor.so`: hipTensor's C interface on [`wavetank_tensor`]. `include/hiptensor/hiptensor.h` documents each
//! function, and states what callers promise about their pointers.

#![allow(non_snake_case, reason = "the functions and their parameters have the names of the C interface")]

#[macro_use]
#[allow(unsafe_code, reason = "it exports C symbols, and follows the pointers that C passes")]
mod boundary;
#[allow(unsafe_code, reason = "it writes to C's FILEs")]
mod logger;

mod codes;
#[allow(unsafe_code, reason = "it exports C symbols, from safe code")]
mod functions;
mod status;
