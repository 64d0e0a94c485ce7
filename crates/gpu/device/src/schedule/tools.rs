//! What `--check`, `--profile`, `--shuffle` and `--poison` add to a job. A job with any of them never takes the fast path.

use std::sync::Arc;

use wavetank_check::CheckedDispatch;
use wavetank_ir::{FIRST_ACCUMULATOR, scalar};
use wavetank_machine::Wave;
use wavetank_profile::ProfiledDispatch;

use super::{Shuffle, Stepping};
use crate::check::Checking;
use crate::plan::Plan;
use crate::progress::Progress;

/// What `--poison` fills with: a NaN in every format of 16 bits or more, and a huge integer or index.
pub const POISON: [u8; 2] = 0x7ff7u16.to_le_bytes();
const POISON_WORD: u32 = u16::from_le_bytes(POISON) as u32 * 0x1_0001;

pub(crate) struct Tools {
    pub check: Option<(Arc<Checking>, Arc<CheckedDispatch>)>,
    pub shuffle: Option<Shuffle>,
    pub poison: bool,
    pub profile: Option<ProfiledDispatch>,
    /// It leaves the fast path alone.
    pub progress: Option<Progress>,
    pub stepping: Option<Stepping>,
}

impl Tools {
    pub(super) fn are_in_use(&self) -> bool {
        self.check.is_some()
            || self.shuffle.is_some()
            || self.poison
            || self.profile.is_some()
            || self.stepping.is_some()
    }

    /// Prepares fresh LDS or scratch.
    pub(super) fn start_memory(&self, bytes: &mut [u8]) {
        if self.poison {
            bytes.as_chunks_mut().0.fill(POISON);
        }
    }

    /// Follows [`Plan::start`].
    pub(super) fn start_wave(&self, plan: &Plan, wave: &mut Wave, workgroup: [u32; 3], index: u32) {
        let (scalars, vectors) = plan.defined_registers();
        if self.poison {
            let lanes = wave.lanes();
            wave.scalars[scalars as usize..usize::from(scalar::VCC) + 2].fill(POISON_WORD);
            let end = plan.vgprs.max(2 * usize::from(FIRST_ACCUMULATOR));
            wave.vectors_mut()[vectors as usize * lanes..end * lanes].fill(POISON_WORD);
        }
        if let Some((_, dispatch)) = &self.check {
            dispatch.start_wave(wave, workgroup, index, scalars, vectors);
        }
        if let Some(dispatch) = &self.profile {
            dispatch.start_wave(wave, workgroup, index);
        }
    }
}
