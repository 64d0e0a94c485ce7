//! The device's side of `--profile` and of observers: what the profiler is told, and where its figures go.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use wavetank_profile::log::{Ending, Origin, Writer};
use wavetank_profile::{Counters, DispatchInfo, Hardware, Observer, ProfiledDispatch, Profiler, Usage};

use crate::output::lose;
use crate::plan::Plan;
use crate::{Device, Gpu, Stats, lock};

/// What `--profile` asks for.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ProfileOptions {
    /// An existing file that every process adds its dispatches to, for [`Profile::read`](crate::Profile::read).
    pub log: Option<PathBuf>,
    /// A tool to tell of every instruction and access. It stays in this process.
    #[serde(skip)]
    pub observer: Option<Arc<dyn Observer>>,
}

impl fmt::Debug for ProfileOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProfileOptions").field("log", &self.log).finish_non_exhaustive()
    }
}

pub(crate) struct Profiling {
    pub profiler: Arc<Profiler>,
    /// The figures of the dispatch that ended last.
    pub last: Mutex<Option<Counters>>,
    log: Option<(PathBuf, Mutex<Writer>)>,
}

impl Profiling {
    pub fn new(gpu: &Gpu, options: &ProfileOptions) -> Self {
        let Gpu { target, compute_units, dies, simds_per_cu, l2_kib, clock_mhz, memory_gb_per_s, .. } = *gpu;
        let product = gpu.product.clone();
        let hardware =
            Hardware { product, target, compute_units, dies, simds_per_cu, l2_kib, clock_mhz, memory_gb_per_s };
        Self {
            profiler: Profiler::new(hardware, options.observer.clone()),
            last: Mutex::default(),
            log: options.log.clone().map(|path| (path, Mutex::default())),
        }
    }

    pub fn begin(&self, kernel: String, plan: &Plan) -> ProfiledDispatch {
        let usage = Usage {
            target: self.profiler.hardware().target,
            wave_size: plan.wave_size,
            spans_two_units: plan.is_in_wgp_mode,
            vgprs: plan.vgprs as u32,
            sgprs: plan.sgprs,
            lds_bytes: plan.lds_bytes as u32,
            workgroup: plan.grid.block.iter().product(),
            may_be_smaller: false,
        };
        let (entry, grid, block) = (plan.entry_address(), plan.grid.workgroups, plan.grid.block);
        self.profiler.begin(DispatchInfo { kernel, entry, grid, block, usage })
    }

    /// Works out the figures of a dispatch that has ended, and logs them.
    pub fn end(&self, device: &Device, dispatch: &ProfiledDispatch, stats: &Stats, status: &str) -> Counters {
        let (measured, info) = (dispatch.end(stats.waves), dispatch.info());
        let counters = measured.counters.clone();
        *lock(&self.last) = Some(counters.clone());
        let Some((path, writer)) = &self.log else { return counters };

        let image = device.code_map().image_at(device.memory(), info.entry);
        let range = image.as_ref().map_or(info.entry..info.entry, |image| image.range());
        let code_id = (range.end - range.start) << 32 ^ (info.entry - range.start);
        let ending = Ending { code_id, status, seconds: stats.time.as_secs_f64() };
        // Held until the lines are written, so that no other queue's dispatch gets ahead of the code that it ran.
        let mut writer = lock(writer);
        let origins = |addresses: &[u64]| {
            let object = image.as_ref().and_then(|image| device.code_map().file_of(image));
            let origin = |address: &u64| {
                let offset = address.wrapping_sub(range.start);
                let lines = object.iter().flat_map(|object| object.source_lines(offset));
                Origin { offset, lines: lines.map(|place| (place.file, place.line)).collect() }
            };
            addresses.iter().map(origin).collect()
        };
        // The file is opened anew each time, since programs close descriptors that aren't theirs.
        let append = |text: Vec<u8>| File::options().append(true).open(path)?.write_all(&text);
        if let Err(error) = writer.lines(self.profiler.hardware(), info, measured, ending, origins).and_then(append) {
            lose("the profile", &error);
        }
        counters
    }
}
