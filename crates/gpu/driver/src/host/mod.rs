//! The host process and its kernel. With `entry` and `runtime`, these are the driver's only modules with `unsafe`.
#![allow(unsafe_code, reason = "system calls, and pointers that the client passes")]

pub mod client;
pub mod crash;
pub mod os;
pub mod pages;
