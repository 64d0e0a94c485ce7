//! LDS, flat and buffer instructions, and cache policies.

use super::Printer;
use crate::buffer_format::{names, split_buffer_format};
use crate::shape::Flag;
use crate::{Encoding, Generation, Modifiers, Property, Role};

impl Printer<'_> {
    pub(super) fn lds(&mut self) {
        let modifiers = &self.instruction.modifiers;
        self.operands();
        if self.has(Flag::Offset01) {
            self.named("offset0", modifiers.offset0);
            self.named("offset1", modifiers.offset1);
        } else if self.has(Flag::Swizzle) && modifiers.offset != 0 {
            self.text(" offset:").swizzle(modifiers.offset as u32);
        } else {
            self.named("offset", modifiers.offset);
        }
        self.switch("gds", modifiers.gds);
    }

    fn swizzle(&mut self, pattern: u32) {
        let (and, or, xor) = (pattern & 31, pattern >> 5 & 31, pattern >> 10 & 31);
        let keeps_all = and == 31 && or == 0;
        match pattern {
            0xe000.. => self.text("swizzle(FFT,").decimal(and),
            0xc000.. => self.text("swizzle(ROTATE,").decimal(xor & 1).text(",").decimal(or),
            0x8100.. => {
                self.decimal(pattern);
                return;
            }
            0x8000.. => (0..4)
                .fold(self.text("swizzle(QUAD_PERM"), |out, lane| out.text(",").decimal(pattern >> (2 * lane) & 3)),
            _ if keeps_all && xor.is_power_of_two() => self.text("swizzle(SWAP,").decimal(xor),
            _ if keeps_all && xor != 0 && (xor + 1).is_power_of_two() => self.text("swizzle(REVERSE,").decimal(xor + 1),
            _ if xor == 0 && and != 31 && (32 - and).is_power_of_two() && or < 32 - and => {
                self.text("swizzle(BROADCAST,").decimal(32 - and).text(",").decimal(or)
            }
            _ => {
                self.text("swizzle(BITMASK_PERM,\"");
                for bit in (0..5).rev() {
                    // What the lane number's bit becomes when it is 0, and when it is 1.
                    let (from_zero, from_one) = ((or ^ xor) >> bit & 1, ((and | or) ^ xor) >> bit & 1);
                    self.text(["0", "p", "i", "1"][(from_zero * 2 + from_one) as usize]);
                }
                self.text("\"")
            }
        }
        .text(")");
    }

    pub(super) fn flat(&mut self) {
        let modifiers = &self.instruction.modifiers;
        for slot in self.shape.slots {
            match slot.role {
                Role::Addr => self.role_or_off(Role::Addr),
                Role::Saddr if self.has(Flag::Tensor) && self.instruction.operands().is_empty() => {
                    _ = self.next().text("null")
                }
                Role::Saddr if self.instruction.encoding != Encoding::Flat => self.role_or_off(Role::Saddr),
                role => self.role(role),
            }
        }
        // LLVM has one more space before the modifiers of `tensor_stop`.
        if self.has(Flag::Tensor) && self.shape.slots.is_empty() && *modifiers != Modifiers::default() {
            self.text(" ");
        }
        self.named("offset", modifiers.offset);
        self.cache_policy();
        self.switch("lds", modifiers.lds && !self.has(Flag::ToLds));
    }

    pub(super) fn buffer(&mut self) {
        let modifiers = &self.instruction.modifiers;
        for slot in self.shape.slots {
            if slot.role == Role::Addr { self.role_or_off(Role::Addr) } else { self.role(slot.role) }
        }
        if self.instruction.encoding == Encoding::Mtbuf && modifiers.format != 1 {
            self.buffer_format(modifiers.format);
        }
        self.switch("idxen", modifiers.idxen);
        self.switch("offen", modifiers.offen);
        self.named("offset", modifiers.offset);
        self.switch("lds", self.has(Flag::ToLds));
        self.cache_policy();
        self.switch("lds", modifiers.lds && !self.has(Flag::ToLds));
        self.switch("tfe", modifiers.tfe);
    }

    fn buffer_format(&mut self, field: u8) {
        self.text(" format:");
        match split_buffer_format(self.generation, field).map(names) {
            None => self.decimal(field),
            Some((layout, number)) if self.generation == Generation::Gfx9 => match (field & 15, field >> 4) {
                (1, _) => self.text("[BUF_NUM_FORMAT_").text(number).text("]"),
                (_, 0) => self.text("[BUF_DATA_FORMAT_").text(layout).text("]"),
                _ => self.text("[BUF_DATA_FORMAT_").text(layout).text(",BUF_NUM_FORMAT_").text(number).text("]"),
            },
            Some(_) if field == 0 => self.text("[BUF_FMT_INVALID]"),
            Some((layout, number)) => self.text("[BUF_FMT_").text(layout).text("_").text(number).text("]"),
        };
    }

    pub(super) fn cache_policy(&mut self) {
        let instruction = self.instruction;
        let cache = instruction.modifiers.cache;
        if self.generation == Generation::Gfx12 {
            self.switch("scale_offset", instruction.modifiers.scale_offset);
            self.temporal_hint(cache.th, cache.scope);
            self.text(["", " scope:SCOPE_SE", " scope:SCOPE_DEV", " scope:SCOPE_SYS"][usize::from(cache.scope)]);
            return self.switch("nv", cache.nv);
        }
        let renamed = instruction.target.is_gfx94x() && instruction.encoding != Encoding::Smem;
        self.switch(if renamed { "sc0" } else { "glc" }, cache.glc);
        self.switch(if renamed { "nt" } else { "slc" }, cache.slc);
        self.switch("dlc", cache.dlc);
        self.switch(if renamed { "sc1" } else { "scc" }, cache.scc);
    }

    fn temporal_hint(&mut self, hint: u8, scope: u8) {
        let has = |property| self.instruction.has(property);
        let (atomic, store) =
            (has(Property::Atomic), has(Property::Store) || self.has(Flag::Tensor) && !has(Property::Load));
        let prefix = if store { " th:TH_STORE_" } else { " th:TH_LOAD_" };
        match hint {
            0 => self,
            1..=3 if atomic => self.text(" th:TH_ATOMIC_").text(["RETURN", "NT", "NT_RETURN"][usize::from(hint - 1)]),
            _ if atomic && scope < 2 => self.text(" th:TH_ATOMIC_").hex(hint),
            _ if atomic => self.text(" th:TH_ATOMIC_CASCADE_").text(if hint & 2 == 0 { "RT" } else { "NT" }),
            3 if scope == 3 => self.text(prefix).text("BYPASS"),
            3 if store => self.text(prefix).text("WB"),
            7 if !store => self.text(" th:").hex(hint),
            _ => self.text(prefix).text(["NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", "NT_WB"][usize::from(hint - 1)]),
        };
    }
}
