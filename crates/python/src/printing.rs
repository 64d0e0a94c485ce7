//! Kernels print through `sys.stdout` and `sys.stderr`, where notebooks and pytest look.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use wavetank_api::Stream;

type Texts = Vec<(Stream, Vec<u8>)>;

/// What has been printed since the launching thread last looked. The threads that run kernels never wait for the GIL.
#[derive(Default)]
pub struct Unshown(Arc<Mutex<Texts>>);

impl Unshown {
    pub fn printer(&self) -> impl Fn(Stream, &[u8]) + use<> {
        let texts = self.0.clone();
        move |stream, text| {
            let mut texts = texts.lock().unwrap_or_else(PoisonError::into_inner);
            match texts.last_mut() {
                Some((last, earlier)) if *last == stream => earlier.extend(text),
                _ => texts.push((stream, text.into())),
            }
        }
    }

    pub fn show(&self, py: Python<'_>) -> PyResult<()> {
        let texts = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        for (stream, text) in texts {
            let file = py.import("sys")?.getattr(if stream == Stream::Error { "stderr" } else { "stdout" })?;
            if !file.is_none() {
                file.call_method1("write", (String::from_utf8_lossy(&text),))?;
                file.call_method0("flush")?;
            }
        }
        Ok(())
    }
}
