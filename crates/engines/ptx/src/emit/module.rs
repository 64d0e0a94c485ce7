//! What surrounds the blocks: tables, functions, and the kernel's first and last instructions.

use std::collections::BTreeSet;
use std::fmt::Write;

use rustc_hash::{FxHashMap, FxHashSet};
use wavetank_flow::{FlowGraph, RegisterSet};
use wavetank_ir::{Builder, Exit, Location, Op, Reg, Type, Value};

use super::origins::Origins;
use super::parked::Parking;
use super::text::{Operand, Text, list, number, put};
use super::tiling::Bands;
use super::{Emitter, Options};
use crate::abi::{self, control, input, mailbox, record};
use crate::propagate::{self, Premises};
use crate::{Build, Reason, StopSite, Translation};

/// The first literal, so that there is always room for it.
pub(super) const ONE: u32 = 1_f32.to_bits();
const MOST_LITERALS: usize = (input::WINDOWS - input::LITERALS) / 4;
/// The scalar pair in which a function's block leaves its result. Its operands come in those before.
const RESULT: u16 = 16;

#[derive(Default)]
pub(super) struct Module {
    pub lanes: usize,
    pub options: Options,
    /// The shared memory that each wave needs for matrix operands.
    pub staging_bytes: u32,
    pub parking: Parking,
    /// How the rows of every product on tensor cores are cut.
    pub row_bands: Bands,
    pub uses_lds: bool,
    pub uses_scratch: bool,
    pub calls_wide: bool,
    pub arguments_read: BTreeSet<u32>,
    /// Tables and functions.
    definitions: String,
    tables: FxHashMap<Vec<u32>, usize>,
    functions: FxHashSet<String>,
    is_in_function: bool,
    literals: Vec<u32>,
    sites: Vec<StopSite>,
}

impl Module {
    pub fn new(lanes: usize, options: Options) -> Module {
        Module { lanes, options, literals: vec![ONE], ..Module::default() }
    }

    /// The bytes of a wave's scratch.
    pub fn wave_scratch(&self) -> u64 {
        u64::from(self.options.setup.scratch_per_lane) * self.lanes as u64
    }

    /// What the record says of a new site.
    pub fn site(&mut self, pc: u64, reason: Reason) -> Operand {
        self.sites.push(StopSite { pc, reason });
        number(self.sites.len())
    }

    /// A constant. One that looks like part of an address in the code object comes from a parameter.
    pub fn literal(&mut self, text: &mut Text, ty: Type, bits: u64) -> Operand {
        let (start, size) = (self.options.image.start, self.options.image.end - self.options.image.start);
        let is_address = bits.wrapping_sub(start) & ty.ones() <= size || ty == Type::B32 && bits == start >> 32;
        if is_address && size != 0 { self.hidden(text, ty, bits) } else { Operand::Number(bits) }
    }

    /// A constant that comes from a parameter, so that the text doesn't show it.
    pub fn hidden(&mut self, text: &mut Text, ty: Type, bits: u64) -> Operand {
        if self.is_in_function || self.literals.len() + 2 > MOST_LITERALS && bits != ONE.into() {
            return Operand::Number(bits);
        }
        let mut word = |word: u32| {
            let position = self.literals.iter().position(|&known| known == word).unwrap_or(self.literals.len());
            self.literals.extend((position == self.literals.len()).then_some(word));
            text.load(Type::B32, "ld.param.b32", "inputs", input::LITERALS + 4 * position)
        };
        let low = word(bits as u32);
        if ty == Type::B32 {
            return low;
        }
        let high = word((bits >> 32) as u32);
        text.pack(low, high)
    }

    /// The entry of a table that a word names.
    pub fn look_up(&mut self, text: &mut Text, entries: &[u32], index: Operand) -> Operand {
        let table = self.tables.get(entries).copied().unwrap_or_else(|| {
            let (table, words) = (self.tables.len(), entries.iter().map(|&entry| number(entry)).collect::<Vec<_>>());
            _ = writeln!(self.definitions, ".global .u32 table{table}[{}] = {{{}}};", words.len(), list(&words));
            self.tables.insert(entries.to_vec(), table);
            table
        });
        let start = text.fresh(Type::B64);
        put!(text, "mov.u64 {start}, table{table}");
        let address = text.pair("mad.wide.u32", &[index, number(4), start]);
        text.load(Type::B32, "ld.global.nc.u32", address, 0)
    }

    /// Calls a function of one lane's values. `build` defines it when its name is first used.
    pub fn call(
        &mut self,
        text: &mut Text,
        name: &str,
        operands: &[(Type, Operand)],
        build: impl FnOnce(&mut Builder, &[Value]) -> Value,
    ) -> Operand {
        if self.functions.insert(name.into()) {
            self.define(name, operands, build);
        }
        let pairs: Vec<Operand> =
            operands.iter().map(|&(ty, x)| if ty == Type::B64 { x } else { text.widen(x) }).collect();
        let result = text.fresh(Type::B64);
        put!(text, "call ({result}), {name}, ({})", list(&pairs));
        result
    }

    fn define(
        &mut self,
        name: &str,
        operands: &[(Type, Operand)],
        build: impl FnOnce(&mut Builder, &[Value]) -> Value,
    ) {
        let (mut builder, mut text, mut values) = (Builder::new(Location::default()), Text::default(), vec![]);
        let mut parameters = vec![];
        for (first, &(ty, _)) in (0..).step_by(2).zip(operands) {
            parameters.push(format!(".reg .b64 %in{first}"));
            put!(text, "mov.b64 {{%s{first}, %s{}}}, %in{first}", first + 1);
            let value =
                if ty == Type::B64 { builder.read_scalar_pair(first) } else { builder.read(Reg::Scalar(first)) };
            values.push(value);
        }
        let result = build(&mut builder, &values);
        let result =
            if builder.ty(result) == Type::B64 { result } else { builder.widen(wavetank_ir::Sign::Unsigned, result) };
        builder.write_scalars(RESULT, result);
        let block = builder.finish(Exit::End);
        let premises = Premises { waves: 1, is_saved: true, arguments: &[] };
        let facts = propagate::run(&block, &mut Default::default(), premises);
        let origins = Origins::of(self, &block, &facts, &RegisterSet::ALL);
        self.is_in_function = true;
        Emitter::new(self, &mut text, &block, &facts, &origins).nodes();
        self.is_in_function = false;
        put!(text, "mov.b64 %result, {{%s{RESULT}, %s{}}}", RESULT + 1);
        let head = format!(".func (.reg .b64 %result) {name}({})", parameters.join(", "));
        let body = format!("  .reg .b32 %s<{}>;\n{}{}  ret;", RESULT + 2, text.declarations(), text.lines);
        _ = writeln!(self.definitions, "{head} {{\n{body}\n}}");
    }

    pub fn finish(self, kernel: &FlowGraph, mut text: Text, build: Build) -> Translation {
        let Options { setup, is_saved, communicates, .. } = self.options;
        let registers = registers_of(kernel);
        let blocks = std::mem::take(&mut text.lines);
        self.prologue(&mut text);
        if is_saved {
            self.move_saved(&mut text, &registers, true)
        } else {
            load_inputs(&mut text, kernel)
        }
        text.lines.push_str(&blocks);
        text.label("end");
        if is_saved {
            self.move_saved(&mut text, &registers, false);
        }
        let usual_count = longest_path(kernel);
        epilogue(&mut text, usual_count);

        let count = |is_vector: bool| {
            let number = |reg: &Reg| match *reg {
                Reg::Scalar(number) if !is_vector => number + 1,
                Reg::Vector(number) if is_vector => number + 1,
                _ => 1,
            };
            registers.iter().map(number).max().unwrap_or(1)
        };
        let (scalars, vectors) = (count(false), count(true));
        let input_bytes = input::ARGUMENTS as u32 + self.arguments_read.last().map_or(0, |last| last + 4);
        let text = format!(
            ".version 7.0\n.target sm_80\n.address_size 64\n\n.extern .shared .align 16 .b8 lds[];\n\n{}\n{}\n\
             .visible .entry {}(.param .u64 control, .param .align 16 .b8 inputs[{input_bytes}]) .reqntid {} \
             .maxnreg {} {{\n  \
             .reg .b32 %lane, %bit, %wave, %count, %lds, %staging, %parking, %s<{scalars}>, %v<{vectors}>, %w<{vectors}>, %f<{}>;\n  \
             .reg .b64 %control, %scratch;\n  .reg .v4 .b32 %quad;\n{}{}{}}}\n",
            self.runtime(),
            self.definitions,
            abi::ENTRY,
            32 * setup.waves,
            abi::most_registers(setup.waves),
            2 * vectors,
            text.declarations(),
            text.lines,
            text.cold,
        );
        Translation {
            text,
            shared_bytes: self.shared_bytes(),
            input_bytes,
            literals: self.literals,
            arguments_read: self.arguments_read.into_iter().collect(),
            sites: self.sites,
            saved: if is_saved { registers } else { vec![] },
            usual_count,
            build,
            communicates,
            uses_lds: self.uses_lds,
            uses_scratch: self.uses_scratch,
        }
    }

    fn staging_start(&self) -> u32 {
        self.options.setup.lds_bytes.next_multiple_of(16)
    }

    fn parking_start(&self) -> u32 {
        self.staging_start() + self.options.setup.waves * self.staging_bytes
    }

    pub fn shared_bytes(&self) -> u32 {
        self.parking_start() + self.options.setup.waves * self.parking.bytes as u32
    }

    fn prologue(&self, text: &mut Text) {
        text.put("ld.param.u64 %control, [control]");
        text.put("mov.u32 %lane, %laneid");
        text.put("mov.u32 %bit, %lanemask_eq");
        text.put("mov.u32 %count, 0");
        text.put("mov.u32 %lds, lds");
        text.put("mov.u32 %wave, %tid.x");
        text.put("shr.u32 %wave, %wave, 5");
        // This tells ptxas that it is the same in all threads.
        text.put("shfl.sync.idx.b32 %wave, %wave, 0, 31, -1");
        if self.staging_bytes != 0 {
            put!(text, "mad.lo.u32 %staging, %wave, {}, %lds", self.staging_bytes);
            put!(text, "add.u32 %staging, %staging, {}", self.staging_start());
        }
        if self.parking.bytes != 0 {
            put!(text, "mad.lo.u32 %parking, %wave, {}, %lds", self.parking.bytes);
            put!(text, "add.u32 %parking, %parking, {}", self.parking_start());
        }
        if self.uses_scratch {
            text.put("call.uni (%scratch), own_scratch, (%control)");
        }
    }

    /// Loads or stores a saved wave's LDS and registers.
    fn move_saved(&self, text: &mut Text, registers: &[Reg], is_load: bool) {
        let lds_bytes = self.options.setup.lds_bytes;
        let own_word = text.pair("mad.wide.u32", &[Operand::LANE, number(4), Operand::CONTROL]);
        for (row, &reg) in registers.iter().enumerate() {
            let (address, halves) =
                if let Reg::Scalar(_) = reg { (Operand::CONTROL, 1) } else { (own_word, self.lanes / 32) };
            for half in 0..halves {
                let place = control::DATA + lds_bytes as usize + row * abi::SAVED_ROW + 128 * half;
                match Operand::Guest(reg, half) {
                    guest if is_load => put!(text, "ld.global.u32 {guest}, [{address}+{place}]"),
                    guest => put!(text, "st.global.u32 [{address}+{place}], {guest}"),
                }
            }
        }
        if !self.uses_lds || lds_bytes == 0 {
            return;
        }
        let (at, again) = (text.word("shl.b32", &[Operand::LANE, number(2)]), text.new_label());
        text.sync_warp();
        text.label(&again);
        let (shared, wide) = (text.word("add.u32", &[at, Operand::LDS]), text.widen(at));
        let (global, word) = (text.pair("add.u64", &[wide, Operand::CONTROL]), text.fresh(Type::B32));
        let places = [("global", format!("[{global}+{}]", control::DATA)), ("shared", format!("[{shared}]"))];
        let (from, to) = (&places[usize::from(!is_load)], &places[usize::from(is_load)]);
        let is_inside = text.test("setp.lt.u32", &[at, number(lds_bytes)]);
        put!(text, "@{is_inside} ld.{}.u32 {word}, {}", from.0, from.1);
        put!(text, "@{is_inside} st.{}.u32 {}, {word}", to.0, to.1);
        put!(text, "add.u32 {at}, {at}, 128");
        let any = text.any(is_inside);
        put!(text, "@{any} bra.uni {again}");
    }

    /// The routines that the kernel calls. Their names that start with a dollar sign are filled in.
    fn runtime(&self) -> String {
        let has_site = |is_wanted: fn(&Reason) -> bool| self.sites.iter().any(|site| is_wanted(&site.reason));
        let is_careful = has_site(|reason| matches!(reason, Reason::Access { .. }));
        let routines = [
            (!self.sites.is_empty(), include_str!("runtime/stop.ptx")),
            (is_careful || self.uses_scratch, include_str!("runtime/scratch.ptx")),
            (is_careful, include_str!("runtime/careful.ptx")),
            (self.calls_wide, include_str!("runtime/wide.ptx")),
            (has_site(|reason| *reason == Reason::Poll), include_str!("runtime/poll.ptx")),
        ];
        let template = routines.into_iter().filter_map(|(is_called, text)| is_called.then_some(text)).collect();
        let setup = self.options.setup;
        let offsets = [
            ("$RECORD_SITE", control::RECORD + record::SITE),
            ("$RECORD_LANE", control::RECORD + record::LANE),
            ("$RECORD_DETAIL", control::RECORD + record::DETAIL),
            ("$RECORD_BLOCK", control::RECORD + record::BLOCK),
            ("$RECORD_WAVE", control::RECORD + record::WAVE),
            ("$MAILBOX", control::MAILBOX),
            ("$STOP", control::STOP),
            ("$MAIL_ADDRESS", mailbox::ADDRESS),
            ("$MAIL_STATE", mailbox::STATE),
            ("$WANTS_TO_READ", mailbox::WANTS_TO_READ as usize),
            ("$GRANTED", mailbox::GRANTED as usize),
            ("$SCRATCH_PLACE", control::SCRATCH),
            ("$SCRATCH_ZONE", abi::SCRATCH as usize),
            ("$SLOT_SHIFT", control::SLOT_SHIFT as usize),
            ("$SLOT_COUNT", control::SLOT_COUNT),
            ("$SLOTS", control::SLOTS),
            ("$WINDOW_COUNT", control::WINDOW_COUNT),
            ("$WINDOWS", control::WINDOWS),
            ("$ASKING", control::ASKING),
            ("$COUNTS", control::COUNTS),
            ("$WAVES", setup.waves as usize),
            ("$WAVE_SCRATCH", self.wave_scratch() as usize),
            ("$LANE_SCRATCH", setup.scratch_per_lane as usize),
            ("$LDS_BYTES", setup.lds_bytes as usize),
            ("$LANES", self.lanes),
        ];
        let fill_in = |text: String, (name, value): (&str, usize)| text.replace(name, &value.to_string());
        offsets.into_iter().fold(template, fill_in)
    }
}

/// The registers that instructions of the kernel name.
fn registers_of(kernel: &FlowGraph) -> Vec<Reg> {
    let mut registers = BTreeSet::new();
    for block in kernel.blocks.iter().map(|block| &block.code) {
        for node in &block.nodes {
            match node.op {
                Op::Read(reg) | Op::Write(reg) => _ = registers.insert(reg),
                op @ Op::Matrix(_) => {
                    registers.extend([block.registers_read(op), block.registers_changed(op)].concat())
                }
                _ => {}
            }
        }
    }
    registers.into_iter().collect()
}

fn load_inputs(text: &mut Text, kernel: &FlowGraph) {
    for reg in kernel.blocks[0].live_in.iter() {
        let guest = Operand::Guest(reg, 0);
        match reg {
            Reg::Scalar(number @ input::WORDS..) => {
                put!(text, "ld.param.b32 {guest}, [inputs+{}]", 4 * (number - input::WORDS))
            }
            Reg::Scalar(input::WAVE) => put!(text, "mov.b32 {guest}, %wave"),
            Reg::Scalar(number @ input::BLOCK..) => {
                put!(text, "mov.b32 {guest}, %ctaid.{}", ["x", "y", "z"][usize::from(number - input::BLOCK)]);
            }
            Reg::Scalar(_) => put!(text, "mov.b32 {guest}, 0"),
            Reg::Vector(_) => {
                for half in 0..kernel.lanes() / 32 {
                    put!(text, "mov.b32 {}, 0", Operand::Guest(reg, half));
                }
            }
        }
    }
}

/// The most instructions that a wave can run without going round a loop.
fn longest_path(kernel: &FlowGraph) -> u32 {
    let mut from = vec![0; kernel.blocks.len()];
    for (number, block) in kernel.blocks.iter().enumerate().rev() {
        from[number] =
            block.code.instructions.len() as u32 + block.successors.iter().map(|&next| from[next]).max().unwrap_or(0);
    }
    from[0]
}

/// An atomic for every wave would halve the speed of a short kernel. So a wave only says how far it is from the usual.
fn epilogue(text: &mut Text, usual_count: u32) {
    let excess = text.word("sub.s32", &[Operand::Named("%count"), number(usual_count)]);
    let is_unusual = text.test("setp.ne.u32", &[excess, number(0)]);
    let block = text.word("mov.u32", &[Operand::Named("%ctaid.x")]);
    let is_first = text.test("setp.eq.and.u32", &[Operand::LANE, number(0), is_unusual]);
    let counter = text.word("and.b32", &[block, number(control::COUNTERS - 1)]);
    let address = text.pair("mad.wide.u32", &[counter, number(control::COUNT_STRIDE), Operand::CONTROL]);
    let count = text.pair("cvt.s64.s32", &[excess]);
    put!(text, "@{is_first} red.global.add.u64 [{address}+{}], {count}", control::COUNTS);
    text.put("exit");
}
