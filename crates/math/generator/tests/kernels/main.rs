//! Generated kernels, compiled by clang and run on the emulator under the checker, against plain loops on the host.
//!
//! The ignored tests are long sweeps; docs/contributing/testing.md says how to run them.

mod bench;
mod gemm;
mod notation;
mod numbers;
mod problems;
