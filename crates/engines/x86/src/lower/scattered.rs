//! Checks addresses that follow no pattern, as vectors.

use iced_x86::Code::*;
use iced_x86::Register::{self, K7, RAX, RCX};
use wavetank_ir::{Access, Space};

use super::masks::LESS;
use super::routes::Addresses;
use crate::host::{Arg, Assembler, Condition, Label, Locations, Var, emit};
use crate::runtime::WindowSpec;
use crate::runtime::layout::{self, FIRST_LANE, SCRATCH_BASE, SCRATCH_BYTES, header, staging};

/// Addresses that are checked lane by lane.
#[derive(Clone, Copy)]
pub struct Scattered {
    pub addresses: Addresses,
    pub access: Access,
    pub alignment: u32,
    pub lanes: usize,
    pub window: Option<WindowSpec>,
}

impl Scattered {
    pub fn inputs(self) -> impl Iterator<Item = Var> {
        [Some(self.addresses.low), self.addresses.high, self.addresses.origin].into_iter().flatten()
    }

    /// Jumps to `slow` unless every lane in the mask may go ahead. Leaves a host address in `rcx`, and each lane's
    /// distance above it in the first staging vector; that is 0 for the lanes outside the mask.
    pub fn emit(
        self,
        assembler: &mut Assembler<'_>,
        at: &Locations,
        mask: Option<Register>,
        temporaries: &[Register],
        slow: Label,
    ) {
        let (&[good, offsets, spare, ..], low) = (temporaries, at.register(self.addresses.low)) else {
            unreachable!("scattered accesses have three temporaries")
        };
        // AVX-512 gathers the lanes that pass in `k7`, and AVX2 in `good`.
        let wide = assembler.set().is_wide();
        if let Some(window) = self.window {
            self.emit_window_check(assembler, at, window, [good, offsets, spare]);
        } else {
            let is_lds = self.access.space == Space::Lds;
            let (base, bytes) = if is_lds { (header!(lds), header!(lds_bytes)) } else { (SCRATCH_BASE, SCRATCH_BYTES) };
            let (displacement, to_last_byte) = (self.access.displacement as u32, u32::from(self.access.bytes) - 1);
            emit!(assembler, Mov_r64_rm64, RCX, base);
            if displacement == 0 {
                emit!(assembler, VEX_Vmovups_ymm_ymmm256, offsets, low);
            } else {
                emit!(assembler, VEX_Vpaddd_ymm_ymm_ymmm256, offsets, low, assembler.splat(displacement));
            }
            emit!(assembler, VEX_Vpminud_ymm_ymm_ymmm256, spare, offsets, assembler.splat(i32::MAX as u32 - 64));
            emit!(assembler, VEX_Vpaddd_ymm_ymm_ymmm256, spare, spare, assembler.splat(to_last_byte));
            emit!(assembler, VEX_Vpbroadcastd_ymm_xmmm32, good, bytes);
            if wide {
                emit!(assembler, EVEX_Vpcmpgtd_kr_k1_zmm_zmmm512b32, K7, good, spare);
            } else {
                emit!(assembler, VEX_Vpcmpgtd_ymm_ymm_ymmm256, good, good, spare);
            }
        }
        if self.alignment > 1 && wide {
            let excess = assembler.splat(self.alignment - 1);
            emit!(assembler, EVEX_Vptestnmd_kr_k1_zmm_zmmm512b32, K7, offsets, excess, Arg::Merging(K7));
        } else if self.alignment > 1 {
            emit!(assembler, VEX_Vpand_ymm_ymm_ymmm256, spare, offsets, assembler.splat(self.alignment - 1));
            emit!(assembler, VEX_Vpcmpeqd_ymm_ymm_ymmm256, spare, spare, assembler.splat(0));
            emit!(assembler, VEX_Vpand_ymm_ymm_ymmm256, good, good, spare);
        }
        assembler.test_covers(if wide { K7 } else { good }, mask);
        assembler.jump_if(Condition::NotBelow, slow);
        if self.access.space == Space::Scratch {
            emit!(assembler, VEX_Vpsrld_ymm_ymm_imm8, spare, offsets, 2u8);
            emit!(assembler, VEX_Vpslld_ymm_ymm_imm8, spare, spare, self.lanes.ilog2() as u8);
            emit!(assembler, VEX_Vpaddd_ymm_ymm_ymmm256, spare, spare, header!(lane_numbers).indexed(FIRST_LANE, 4));
            emit!(assembler, VEX_Vpslld_ymm_ymm_imm8, spare, spare, 2u8);
            emit!(assembler, VEX_Vpand_ymm_ymm_ymmm256, offsets, offsets, assembler.splat(3));
            emit!(assembler, VEX_Vpor_ymm_ymm_ymmm256, offsets, offsets, spare);
        }
        if let Some(mask) = mask {
            assembler.keep_lanes(offsets, offsets, mask);
        }
        emit!(assembler, VEX_Vmovups_ymmm256_ymm, staging(0), offsets);
    }

    /// Subtracts the window's start from the 64-bit addresses: the high words must come to 0.
    fn emit_window_check(
        self,
        assembler: &mut Assembler<'_>,
        at: &Locations,
        window: WindowSpec,
        [good, offsets, spare]: [Register; 3],
    ) {
        let ((start, limit), low) = (layout::window(window.number), at.register(self.addresses.low));
        emit!(assembler, Mov_r64_rm64, RCX, start);
        let least = if self.access.displacement == 0 && self.addresses.origin.is_none() {
            start
        } else {
            emit!(assembler, Mov_r64_rm64, RAX, RCX);
            emit!(assembler, Sub_rm64_imm32, RAX, self.access.displacement);
            if let Some(origin) = self.addresses.origin {
                emit!(assembler, Sub_r64_rm64, RAX, at.register(origin));
            }
            emit!(assembler, Mov_rm64_r64, staging(1), RAX);
            staging(1)
        };
        emit!(assembler, VEX_Vpbroadcastd_ymm_xmmm32, offsets, least);
        emit!(assembler, VEX_Vpbroadcastd_ymm_xmmm32, good, least.plus(4));
        if assembler.set().is_wide() {
            let below = EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8;
            emit!(assembler, below, K7, low, offsets, LESS);
            emit!(assembler, VEX_Vpaddd_ymm_ymm_ymmm256, good, good, assembler.splat(1), Arg::Merging(K7));
            emit!(assembler, VEX_Vpsubd_ymm_ymm_ymmm256, offsets, low, offsets);
            let high =
                self.addresses.high.map_or_else(|| Arg::Mem(assembler.splat(0)), |high| at.register(high).into());
            emit!(assembler, EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32, K7, good, high);
            emit!(assembler, VEX_Vpbroadcastd_ymm_xmmm32, spare, limit);
            return emit!(assembler, below, K7, offsets, spare, LESS, Arg::Merging(K7));
        }
        // -1 where the low words need no borrow.
        emit!(assembler, VEX_Vpmaxud_ymm_ymm_ymmm256, spare, low, offsets);
        emit!(assembler, VEX_Vpcmpeqd_ymm_ymm_ymmm256, spare, spare, low);
        emit!(assembler, VEX_Vpsubd_ymm_ymm_ymmm256, offsets, low, offsets);
        emit!(assembler, VEX_Vpaddd_ymm_ymm_ymmm256, good, good, spare);
        if let Some(high) = self.addresses.high {
            emit!(assembler, VEX_Vpsubd_ymm_ymm_ymmm256, good, good, at.register(high));
        }
        emit!(assembler, VEX_Vpcmpeqd_ymm_ymm_ymmm256, good, good, assembler.splat(!0));
        emit!(assembler, VEX_Vpbroadcastd_ymm_xmmm32, spare, limit);
        emit!(assembler, VEX_Vpmaxud_ymm_ymm_ymmm256, spare, spare, offsets);
        emit!(assembler, VEX_Vpcmpeqd_ymm_ymm_ymmm256, spare, spare, offsets);
        emit!(assembler, VEX_Vpandn_ymm_ymm_ymmm256, good, spare, good);
    }
}
