//! The Rust API. Only `on_device` needs a GPU, and it starts the emulator itself.

mod lowering;
mod on_device;
mod plan_cache;
