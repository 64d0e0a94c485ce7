//! Preferences, workspace estimates and plans.

use wavetank_tensor::{Element, Operation, Selection};

use super::descriptors::Descriptor;
use super::handle::Handle;
use super::{no_such_attribute, word};
use crate::boundary::{Array, New, Out, Payload, needed};
use crate::codes::one_of;
use crate::logger::{Level, log};
use crate::status::{Result, Status};

const AUTOTUNE_MODE: i32 = 0;
const CACHE_MODE: i32 = 1;
const INCREMENTAL_COUNT: i32 = 2;
const ALGO: i32 = 3;
const KERNEL_RANK: i32 = 4;
const JIT: i32 = 5;

const ALGO_DEFAULT: i32 = -1;
const ALGO_DEFAULT_PATIENT: i32 = -6;
const ALGO_ACTOR_CRITIC: i32 = -8;

const WORKSPACE_MIN: i32 = 1;
const WORKSPACE_DEFAULT: i32 = 2;
const WORKSPACE_MAX: i32 = 3;

const REQUIRED_WORKSPACE: i32 = 0;

#[derive(Clone, Copy, Default)]
pub struct Preference {
    is_incremental: bool,
    avoids_cache: bool,
    incremental_count: u32,
    is_patient: bool,
    kernel_rank: u32,
}

impl Preference {
    fn set(&mut self, attribute: i32, value: i32) -> Result<()> {
        let count = || u32::try_from(value).map_err(|_| Status::InvalidValue.because(format!("{value} is negative")));
        let algorithms = [ALGO_DEFAULT, ALGO_DEFAULT_PATIENT, ALGO_ACTOR_CRITIC];
        match attribute {
            AUTOTUNE_MODE => self.is_incremental = one_of(&[0, 1], "hiptensorAutotuneMode_t", value)? == 1,
            CACHE_MODE => self.avoids_cache = one_of(&[0, 1], "hiptensorCacheMode_t", value)? == 0,
            INCREMENTAL_COUNT => self.incremental_count = count()?,
            ALGO => self.is_patient = one_of(&algorithms, "hiptensorAlgo_t", value)? == ALGO_DEFAULT_PATIENT,
            KERNEL_RANK => self.kernel_rank = count()?,
            // Every kernel is compiled at run time, whatever this says.
            _ => _ = one_of(&[0, 1], "hiptensorJitMode_t", value)?,
        }
        Ok(())
    }

    fn selection(self) -> Selection {
        if self.kernel_rank > 0 {
            Selection::Rank(self.kernel_rank as usize)
        } else if self.is_incremental {
            Selection::Incremental(self.incremental_count)
        } else if self.is_patient {
            Selection::TimeAll
        } else {
            Selection::Heuristic
        }
    }
}

pub struct Plan {
    pub operation: Operation,
    pub scalar_type: Element,
    /// None if the operation's types don't go together, which its executions report.
    pub plan: Option<wavetank_tensor::Plan>,
}

fn make_plan(handle: &Handle, descriptor: &Descriptor, preference: Preference, workspace_limit: u64) -> Result<Plan> {
    let Descriptor { operation, attributes } = descriptor;
    if attributes.has_padding() {
        return Err(Status::NotSupported.because("PADDING_LEFT and PADDING_RIGHT must be 0; pad with strides instead"));
    }
    let preference = wavetank_tensor::Preference {
        selection: preference.selection(),
        workspace_limit,
        use_cache: handle.has_plan_cache && !preference.avoids_cache,
        tag: attributes.tag,
    };
    let mut made = Plan { operation: operation.clone(), scalar_type: attributes.scalar_type, plan: None };
    if operation.check_types().is_ok() {
        let plan = made.plan.insert(wavetank_tensor::Plan::new(&handle.context, operation, preference)?);
        let (candidate, origin) = (plan.candidate(), if plan.is_from_cache() { "from the plan cache" } else { "new" });
        log(Level::Heuristics, || {
            format!("KernelId: {} KernelName: {candidate}, {origin}, for {operation}", candidate.id())
        });
        let best = operation.candidates(handle.context.target())?[0];
        if best.workspace() > workspace_limit {
            log(Level::Hint, || format!("{best} needs {} bytes of workspace, not {workspace_limit}", best.workspace()));
        }
    }
    Ok(made)
}

fn estimate(handle: &Handle, operation: &Operation, selection: Selection, amount: i32) -> Result<u64> {
    one_of(&[WORKSPACE_MIN, WORKSPACE_DEFAULT, WORKSPACE_MAX], "hiptensorWorksizePreference_t", amount)?;
    if operation.check_types().is_err() {
        return Ok(0);
    }
    let candidates = operation.candidates(handle.context.target())?;
    let mut needs = candidates.iter().map(|candidate| candidate.workspace());
    let bytes = match (amount, selection) {
        (WORKSPACE_MIN, _) => needs.min(),
        (WORKSPACE_DEFAULT, Selection::Heuristic) => needs.next(),
        _ => needs.max(),
    };
    Ok(bytes.unwrap_or(0))
}

entries! {
    fn hiptensorCreatePlanPreference(handle: Option<&Handle>, pref: New<Preference>, algo: i32, jitMode: i32) {
        needed(handle, "handle")?;
        pref.make("pref", || {
            let mut preference = Preference::default();
            preference.set(ALGO, algo)?;
            preference.set(JIT, jitMode)?;
            Ok(preference)
        })
    }

    fn hiptensorDestroyPlanPreference(pref: Option<Box<Preference>>) {
        drop(pref);
        Ok(())
    }

    fn hiptensorPlanPreferenceSetAttribute(
        handle: Option<&Handle>, pref: Option<&mut Preference>, attr: i32, buf: Array<u8>, sizeInBytes: usize,
    ) {
        needed(handle, "handle")?;
        let preference = needed(pref, "pref")?;
        if !(AUTOTUNE_MODE..=JIT).contains(&attr) {
            return Err(no_such_attribute(attr));
        }
        preference.set(attr, word(buf, sizeInBytes)?)
    }

    fn hiptensorEstimateWorkspaceSize(
        handle: Option<&Handle>, desc: Option<&Descriptor>, planPref: Option<&Preference>, workspacePref: i32,
        workspaceSizeEstimate: Out<u64>,
    ) {
        let selection = planPref.copied().unwrap_or_default().selection();
        let bytes = estimate(needed(handle, "handle")?, &needed(desc, "desc")?.operation, selection, workspacePref)?;
        workspaceSizeEstimate.set("workspaceSizeEstimate", bytes)
    }

    fn hiptensorCreatePlan(
        handle: Option<&Handle>, plan: New<Plan>, desc: Option<&Descriptor>, pref: Option<&Preference>,
        workspaceSizeLimit: u64,
    ) {
        let (handle, preference) = (needed(handle, "handle")?, pref.copied().unwrap_or_default());
        plan.make("plan", || make_plan(handle, needed(desc, "desc")?, preference, workspaceSizeLimit))
    }

    fn hiptensorPlanGetAttribute(
        handle: Option<&Handle>, plan: Option<&Plan>, attr: i32, buf: Payload, sizeInBytes: usize,
    ) {
        needed(handle, "handle")?;
        let plan = needed(plan, "plan")?;
        if attr != REQUIRED_WORKSPACE {
            return Err(no_such_attribute(attr));
        }
        buf.set(sizeInBytes, &plan.plan.as_ref().map_or(0, |plan| plan.workspace()).to_ne_bytes())
    }

    fn hiptensorDestroyPlan(plan: Option<Box<Plan>>) {
        drop(plan);
        Ok(())
    }
}
