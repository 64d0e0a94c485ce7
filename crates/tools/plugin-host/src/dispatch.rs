//! A plugin's view of one dispatch, and the findings that it reports there.
#![allow(unsafe_code, reason = "a plugin reports through a C function")]

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::{Arc, Mutex};

use wavetank_device::tool::{DispatchTool, Paused, Probed, Resume, ToolContext};
use wavetank_device::{Ending, Running, WaveId};
use wavetank_findings::{Bug, Party};
use wavetank_ir::Event;
use wavetank_machine::{self as machine, Outcome, Pinned, lock};
use wavetank_plugin::{Dispatch, Reporter, Text, Wave, c_string};

use crate::{Listener, PluginTool};

pub struct Following {
    tool: Arc<PluginTool>,
    running: Arc<Running>,
    kernel: CString,
    target: CString,
    is_runtime: bool,
    /// By instruction. Names and source lines can't be looked up while waves run, so they wait here.
    bugs: Mutex<BTreeMap<u64, Bug>>,
}

impl Following {
    pub fn begin(tool: Arc<PluginTool>, running: &Arc<Running>) -> Self {
        let (kernel, target) = (c_string(running.kernel()), c_string(running.device.gpu().target.name()));
        let is_runtime = running.device.has_loader() && running.device.name_in_runtime(&running.dispatch).is_some();
        let following = Self { tool, running: running.clone(), kernel, target, is_runtime, bugs: Mutex::default() };
        following.tool.listener.dispatch_begin(&following.view());
        following
    }

    #[inline]
    fn view(&self) -> Dispatch<'_> {
        let (plan, kernel, target) = (self.running.planned(), (&*self.kernel).into(), (&*self.target).into());
        let (grid, block) = (plan.grid.workgroups, plan.grid.block);
        Dispatch { kernel, target, entry: plan.entry.pc, grid, block, is_runtime: self.is_runtime.into() }
    }

    #[inline]
    fn tell(
        &self,
        id: WaveId,
        lanes: (u32, u64),
        registers: (&[u32], &[u32]),
        event: impl FnOnce(&dyn Listener, &Wave),
    ) {
        let (dispatch, reporter) = (self.view(), Reporter { report, host: std::ptr::from_ref(self).cast() });
        // SAFETY: the wave is gone before this borrow of `self` ends.
        let wave = unsafe { Wave::new(&dispatch, (id.workgroup, id.wave), lanes, registers, reporter) };
        event(&*self.tool.listener, &wave);
    }

    fn flush(&self) {
        for bug in std::mem::take(&mut *lock(&self.bugs)).values() {
            self.tool.journal.add(&self.running, bug);
        }
    }
}

/// # Safety
/// The wave is one that [`Following::tell`] has made.
unsafe extern "C" fn report(wave: &Wave, pc: u64, lane: i32, summary: Text, help: Text) {
    // SAFETY: the caller's promise.
    let following = unsafe { &*wave.host().cast::<Following>() };
    let describe = || {
        let (id, lane) = (WaveId { workgroup: wave.workgroup, wave: wave.index }, u32::try_from(lane).ok());
        let party = Party {
            pc,
            role: "this instruction".into(),
            wave: id,
            lane: lane.filter(|&it| it < wave.lanes),
            ..Party::default()
        };
        Bug::new(&following.tool.kind, summary.as_str(), vec![party], help.as_str())
    };
    lock(&following.bugs).entry(pc).or_insert_with(describe).count += 1;
}

impl DispatchTool for Following {
    fn context(self: Arc<Self>) -> Option<Box<dyn ToolContext>> {
        Some(Box::new(Context(self)))
    }

    fn end(&self, _: &Running, _: &mut Ending) {
        self.flush();
        self.tool.listener.dispatch_end(&self.view());
    }
}

pub struct Context(Arc<Following>);

impl Context {
    /// Gives the plugin an event from within a probe.
    #[inline]
    pub fn tell(probed: &mut Probed, exec: u64, shows_registers: bool, event: impl FnOnce(&dyn Listener, &Wave)) {
        let registers = if shows_registers { (probed.guest_scalars, probed.guest_vectors) } else { Default::default() };
        let Self(following) = probed.context.get().expect("every dispatch is followed");
        following.tell(probed.wave, (probed.lanes as u32, exec), registers, event);
    }
}

impl ToolContext for Context {
    fn start_workgroup(&mut self, position: [u32; 3], _: &mut [u8]) {
        self.0.tool.listener.workgroup_begin(&self.0.view(), &position);
    }

    fn start_wave(&mut self, wave: &mut machine::Wave, _: &Pinned) {
        let (lanes, registers) = ((wave.lanes() as u32, wave.exec()), (&wave.scalars[..], wave.vectors()));
        self.0.tell(wave.id, lanes, registers, |listener, wave| listener.wave_begin(wave));
    }

    fn wave_stopped(&mut self, wave: &mut machine::Wave, outcome: &Outcome, _: &Pinned) {
        self.0.tell(wave.id, (wave.lanes() as u32, wave.exec()), Default::default(), |listener, wave| match *outcome {
            Outcome::Ended => listener.wave_end(wave),
            Outcome::Event { event: Event::Barrier | Event::BarrierWait, pc, .. } => listener.barrier(wave, pc),
            _ => {}
        });
    }

    fn end_workgroup(&mut self, position: [u32; 3]) {
        self.0.tool.listener.workgroup_end(&self.0.view(), &position);
    }

    fn pause(&mut self, _: &mut Paused) -> Resume {
        self.0.flush();
        Resume::Go
    }
}
