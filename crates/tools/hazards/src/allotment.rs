//! The registers that hardware gives a wave. A read beyond them gets register 0, and a write is dropped.

use wavetank_isa::{Family, Generation, Role, Target, WaveSize, sgpr};
use wavetank_object::KernelDescriptor;

use crate::span::{File, Span};
use crate::step::Step;
use crate::{Hazard, HazardKind};

/// The processors with half as many vector registers again, which they hand out in blocks of 24 and not 16.
const LARGE_FILES: [&str; 5] = ["gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"];

/// How many scalar, vector and accumulation registers a wave has, where there is a limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Allotment([Option<u16>; 3]);

impl Allotment {
    pub(crate) fn new(target: Target, wave_size: WaveSize, rsrc: [u32; 3]) -> Allotment {
        let descriptor = KernelDescriptor { rsrc, ..KernelDescriptor::default() };
        let declared = descriptor.vgprs(target, wave_size);
        let processors = Target::all().filter(|&processor| !processor.is_generic() && target.runs_on(processor));
        let vectors = processors.map(|it| declared.next_multiple_of(block(it, wave_size))).min().unwrap_or(declared);
        let (vectors, accumulators) = match target.generation() {
            _ if target.has_unified_vgprs() => {
                let accum_offset = 4 * ((rsrc[2] & 0x3f) + 1);
                (vectors.min(accum_offset), vectors.saturating_sub(accum_offset))
            }
            // The registers that a wave64's halves share come after its own.
            Generation::Gfx10 | Generation::Gfx11 if wave_size == WaveSize::Wave64 => {
                (vectors + (8 * (rsrc[2] & 0xf)).next_multiple_of(2 * block(target, wave_size)), 0)
            }
            _ => (vectors, vectors),
        };
        let scalars = (target.generation() == Generation::Gfx9).then(|| descriptor.sgprs().next_multiple_of(16));
        Allotment([scalars, Some(vectors), Some(accumulators)].map(|limit| limit.map(|limit| limit as u16)))
    }

    /// Reports the first overrun of each file, and then lifts its limit: one line of the descriptor is at fault.
    pub(crate) fn advance(&mut self, step: &Step, hazards: &mut Vec<Hazard>) {
        if step.name == "s_alloc_vgpr" {
            self.0[File::Vector as usize] = None;
        }
        self.check_shift(step, hazards);
        for access in &step.accesses {
            let (span, file) = (access.span, access.span.file);
            let is_special = file == File::Scalar && span.last() >= sgpr::VCC_LO.into();
            let Some(limit) = self.0.get_mut(file as usize).filter(|_| !is_special) else { continue };
            if let Some(count) = limit.take_if(|count| span.last() >= *count) {
                let field = match file {
                    File::Scalar => "`.amdhsa_next_free_sgpr`",
                    File::Vector if step.instruction.target.has_unified_vgprs() => {
                        "`.amdhsa_accum_offset` and `.amdhsa_next_free_vgpr`"
                    }
                    _ => "`.amdhsa_next_free_vgpr`",
                };
                let given = if count == 0 { "none".into() } else { Span::new(file, 0, count).to_string() };
                hazards.push(Hazard {
                    kind: HazardKind::Register,
                    pc: step.pc,
                    earlier_pc: step.pc,
                    summary: format!("{span} is beyond the registers that the kernel's descriptor allots: {given}"),
                    role: format!("{} {span}", access.verb()),
                    earlier_role: String::new(),
                    help: format!("raise {field}"),
                });
            }
        }
    }

    /// gfx90a checks the range of a 64-bit shift's count as if that were two registers.
    fn check_shift(&self, step: &Step, hazards: &mut Vec<Hazard>) {
        let [_, Some(vectors), Some(0)] = self.0 else { return };
        if step.family() == Family::Gfx90a
            && matches!(step.name, "v_lshlrev_b64" | "v_lshrrev_b64" | "v_ashrrev_i64")
            && let Some(count) = step.source(Role::Src0).filter(|it| *it == Span::new(File::Vector, vectors - 1, 1))
        {
            hazards.push(Hazard {
                kind: HazardKind::Register,
                pc: step.pc,
                earlier_pc: step.pc,
                summary: format!("a 64-bit shift misreads its count from {count}, the wave's last register"),
                role: format!("reads {count}"),
                earlier_role: String::new(),
                help: "keep the count in another register, or raise `.amdhsa_next_free_vgpr`".into(),
            });
        }
    }

    /// A limit that one path has lifted stays lifted.
    pub(crate) fn join(&mut self, other: Allotment) {
        self.0 = std::array::from_fn(|file| self.0[file].min(other.0[file]));
    }
}

/// The unit in which a processor hands out vector registers. From RDNA 2 it is larger than the descriptor's.
fn block(processor: Target, wave_size: WaveSize) -> u32 {
    let for_wave32 = match processor.family() {
        _ if LARGE_FILES.contains(&processor.name()) => 24,
        Family::Gfx103x | Family::Gfx110x | Family::Gfx115x | Family::Gfx120x => 16,
        _ => return KernelDescriptor::vgpr_granule(processor, wave_size),
    };
    for_wave32 * 32 / wave_size.lanes()
}
