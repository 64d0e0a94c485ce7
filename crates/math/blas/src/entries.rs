//! The exported functions of the table, which `build/entries.rs` writes.
#![allow(unsafe_code, reason = "they are exported under their C names")]

use crate::arguments::{Batching, Element, Entry, Form, Handler, Parameter};
use crate::call::enter;
use crate::handle::Handle;
use crate::status::Status;
use crate::types::Type;

include!(concat!(env!("OUT_DIR"), "/entries.rs"));
