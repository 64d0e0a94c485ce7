//! Handles, and the files of their caches.

use wavetank_tensor::{Context, PlanCache};

use super::switch;
use crate::boundary::{FileName, New, Out, needed};
use crate::logger::{Level, log};
use crate::status::Status;

pub struct Handle {
    pub context: Context,
    pub has_plan_cache: bool,
}

entries! {
    fn hiptensorCreate(handle: New<Handle>) {
        if handle.is_null() {
            return Err(Status::InvalidValue.because("handle is null"));
        }
        let has_plan_cache = switch("HIPTENSOR_DISABLE_PLAN_CACHE") != Some(true);
        handle.make("handle", || Ok(Handle { context: Context::new()?, has_plan_cache }))
    }

    fn hiptensorDestroy(handle: Option<Box<Handle>>) {
        drop(handle);
        Ok(())
    }

    fn hiptensorHandleResizePlanCache(handle: Option<&Handle>, numEntries: u32) {
        let handle = needed(handle, "handle")?;
        if handle.has_plan_cache && numEntries == 0 {
            return Err(Status::InvalidValue.because("numEntries is 0; set HIPTENSOR_DISABLE_PLAN_CACHE for no cache"));
        }
        handle.context.plan_cache().resize(numEntries);
        Ok(())
    }

    fn hiptensorHandleWritePlanCacheToFile(handle: Option<&Handle>, fileName: FileName) {
        let handle = needed(handle, "handle")?;
        if handle.has_plan_cache {
            handle.context.plan_cache().write(fileName.get()?)?;
        }
        Ok(())
    }

    fn hiptensorHandleReadPlanCacheFromFile(handle: Option<&Handle>, fileName: FileName, numCachelinesRead: Out<u32>) {
        let handle = needed(handle, "handle")?;
        let read = || -> crate::status::Result<u32> {
            let saved = PlanCache::read(fileName.get()?)?;
            let count = saved.keys().len() as u32;
            *handle.context.plan_cache() = saved;
            Ok(count)
        };
        let count = if handle.has_plan_cache { read() } else { Ok(0) };
        if !numCachelinesRead.is_null() {
            numCachelinesRead.set("numCachelinesRead", *count.as_ref().unwrap_or(&0))?;
        }
        count.map(drop)
    }

    fn hiptensorWriteKernelCacheToFile(handle: Option<&Handle>, fileName: FileName) {
        Ok(needed(handle, "handle")?.context.write_kernels(fileName.get()?)?)
    }

    fn hiptensorReadKernelCacheFromFile(handle: Option<&Handle>, fileName: FileName) {
        let context = &needed(handle, "handle")?.context;
        // Programs call this before their first run has written the file, and AMD's library never fails here.
        // Nothing is lost: the kernels are compiled instead.
        let read = fileName.get().and_then(|path| Ok(context.read_kernels(path)?));
        if let Err(failure) = read {
            log(Level::Error, || format!("no kernels were read: {}", failure.reason));
        }
        Ok(())
    }
}
