//! Running one wave from given registers, as the instruction tests do.

use std::time::{Duration, Instant};

use wavetank_ir::{Location, Reg};
use wavetank_machine::{Outcome, Wave};
use wavetank_ptx::Reason;
use wavetank_ptx::abi::{SAVED_ROW, control};

use crate::Error;
use crate::card::Card;
use crate::kernel::Kernel;
use crate::paging::Paging;

/// After this long a wave's budget counts as spent.
const PATIENCE: Duration = Duration::from_secs(1);

fn register(wave: &mut Wave, reg: Reg) -> &mut [u8] {
    bytemuck::cast_slice_mut(match reg {
        Reg::Scalar(number) => std::slice::from_mut(wave.scalar_mut(number.into())),
        Reg::Vector(number) => wave.vector_mut(number.into()),
    })
}

/// Gives `None` after a jump to code that the kernel doesn't have.
pub(crate) fn run(
    kernel: &Kernel,
    card: &mut Card,
    mut paging: Paging,
    wave: &mut Wave,
    lds: &mut [u8],
) -> Result<Option<Outcome>, Error> {
    let translation = &kernel.translation;
    let mut state = vec![0; lds.len() + SAVED_ROW * translation.saved.len()];
    let (saved_lds, rows) = state.split_at_mut(lds.len());
    saved_lds.copy_from_slice(lds);
    for (row, &reg) in rows.chunks_mut(SAVED_ROW).zip(&translation.saved) {
        let bytes = register(wave, reg);
        row[..bytes.len()].copy_from_slice(bytes);
    }

    paging.prepare(card, &[], vec![])?;
    let scratch = if translation.uses_scratch { paging.serve(card, wave.scratch.base, true)? } else { Some(0) };
    let scratch = scratch.ok_or_else(|| Error::Unfit("the wave's scratch is not mapped".into()))?;
    card.launch(kernel.function(), [1; 3], &kernel.inputs(&[], &[], &[]), scratch, &state)?;
    let began = Instant::now();
    let finished = card.wait(&|| began.elapsed() > PATIENCE, |card, address, write| {
        Ok(paging.serve(card, address, write)?.is_some())
    })?;
    let fault = finished.record.and_then(|record| kernel.fault(record, &paging));
    paging.write_back(card)?;

    let unchanged = if translation.uses_lds { 0 } else { lds.len() };
    card.control.read((control::DATA + unchanged) as u64, &mut state[unchanged..])?;
    let (saved_lds, rows) = state.split_at(lds.len());
    lds.copy_from_slice(saved_lds);
    for (row, &reg) in rows.chunks(SAVED_ROW).zip(&translation.saved) {
        let bytes = register(wave, reg);
        bytes.copy_from_slice(&row[..bytes.len()]);
    }

    let Some(record) = finished.record else { return Ok(Some(Outcome::Ended)) };
    let site = &translation.sites[record.site];
    Ok(match (fault, &site.reason) {
        (Some(fault), _) => Some(Outcome::Fault(Box::new(fault))),
        (None, &Reason::Event { event, next }) => {
            wave.location = next;
            Some(Outcome::Event { event, operand: record.detail, pc: site.pc })
        }
        (None, &Reason::Jump { state }) => {
            wave.location = Location { pc: record.detail, state };
            None
        }
        (None, _) => Some(Outcome::BudgetSpent),
    })
}
