//! A lifted block beside its instructions, with what the checker needs to know of each access.

use rustc_hash::FxHashMap;
use wavetank_device::tool::Lifting;
use wavetank_ir::{
    Block, Node, Op, Ordering, Reg, SCALAR_REGISTERS, Scope, Shape, Space, VECTOR_WORDS, Value, operand, scalar,
};
use wavetank_isa::{Class, Family, Instruction, Role, Target, WaveSize, decode};
use wavetank_lift::mode_after;
use wavetank_lift::ordering::program_scope;
use wavetank_machine::lock;

use crate::Checker;
use crate::memory::Access;
use crate::order::Queue;
use crate::sites::{Action, Site};

pub struct Listing<'a> {
    pub block: &'a Block,
    pub target: Target,
    /// Each with MODE before it. One that can't be decoded is missing at the end.
    pub instructions: Vec<(Instruction, u32)>,
    pub accesses: FxHashMap<Value, Access>,
}

pub fn is_exec(reg: Reg) -> bool {
    matches!(reg, Reg::Scalar(number) if number & !1 == scalar::EXEC)
}

impl<'a> Listing<'a> {
    pub fn new(checker: &Checker, block: &'a Block, lifting: &Lifting) -> Listing<'a> {
        let wave_size = if block.location.lanes() == 64 { WaveSize::Wave64 } else { WaveSize::Wave32 };
        let mut mode = block.location.mode();
        let instructions = block.instructions.iter().map_while(|guest| {
            let instruction =
                decode(lifting.target, wave_size, &lifting.code[(guest.pc - block.location.pc) as usize..]).ok()?;
            let after = mode_after(&instruction, mode);
            Some((instruction, std::mem::replace(&mut mode, after)))
        });
        let mut listing = Listing {
            block,
            target: lifting.target,
            instructions: instructions.collect(),
            accesses: Default::default(),
        };
        let (mut sites, mut indices) = (lock(&checker.sites), lock(&checker.indices));
        indices.note_turn(block);
        for (position, (value, node)) in (0..).zip(block.values().filter(|(_, node)| node.op.access().is_some())) {
            let (site, instruction) = (listing.site(node), listing.instruction(node));
            let is_float = ["_f16", "_f32", "_f64"].iter().any(|suffix| instruction.name().ends_with(suffix));
            let data = node.args.get(operand::DATA).filter(|_| site.action == Action::Write);
            let access = Access {
                site,
                number: sites.number(site),
                class: site.class(),
                position,
                has_lanes: node.shape == Shape::Lane,
                returns: site.action != Action::Write && instruction.operand(Role::Dst).is_some(),
                varies: data.is_some_and(|&data| block[data].shape == Shape::Lane),
                indexed_from: indices.start_of(block, node),
                needs_coarse_memory: is_float && matches!(listing.target.family(), Family::Gfx908 | Family::Gfx90a),
            };
            listing.accesses.insert(value, access);
        }
        listing
    }

    pub fn instruction(&self, node: &Node) -> &Instruction {
        &self.instructions[node.origin as usize].0
    }

    /// That of an access or a shuffle.
    pub fn site(&self, node: &Node) -> Site {
        let like = self.site_at(node.origin as usize, node.op.access().map_or(Space::Lds, |access| access.space));
        let Some(access) = node.op.access() else { return Site { action: node.op.into(), ..like } };
        let (action, scope) = (Action::from(node.op), program_scope(access.scope, self.target));
        let ordering = if matches!(node.op, Op::Atomic(..)) { Ordering::Relaxed } else { access.ordering };
        Site { bytes: access.bytes, action, scope, ordering, ..like }
    }

    /// A plain read by the instruction at a position.
    pub fn site_at(&self, position: usize, space: Space) -> Site {
        let (instruction, mode) = &self.instructions[position];
        // A flat instruction is in two queues, one for each space.
        let mut queues = self.queues(instruction);
        let queue = if space == Space::Lds { queues.next() } else { queues.last() };
        let (pc, scope, ordering) = (self.block.instructions[position].pc, Scope::Wave, Ordering::Plain);
        Site { pc, mode: *mode, bytes: 0, action: Action::Read, space, queue, scope, ordering }
    }

    pub fn queues(&self, instruction: &Instruction) -> impl Iterator<Item = Queue> {
        Queue::ALL.into_iter().filter(|queue| instruction.raises(queue.counter())).map(|queue| queue.on(self.target))
    }

    /// Whether a register has a shadow. EXEC has none: it is checked where it is written. Others are other tools'.
    pub fn is_followed(&self, reg: Reg) -> bool {
        match reg {
            Reg::Scalar(number) => usize::from(number) < SCALAR_REGISTERS && !is_exec(reg),
            Reg::Vector(number) => usize::from(number) < VECTOR_WORDS / self.block.location.lanes(),
        }
    }

    /// For a shuffle through LDS to which inactive lanes offer 0: the lanes that are active.
    pub fn active_in_shuffle(&self, node: &Node) -> Option<Value> {
        let is_shuffle =
            |node: &Node| self.instruction(node).class() == Class::Lds && !self.instruction(node).is_access();
        let offered = &self.block[*node.args.first().filter(|_| node.op == Op::Shuffle && is_shuffle(node))?];
        (offered.op == Op::Select && is_shuffle(offered) && self.block.constant(offered.args[2]) == Some(0))
            .then(|| offered.args[0])
    }
}
