//! Loads that no wait has covered yet, and what touches their results too early.

use wavetank_isa::{Class, Encoding, Generation, Property, Role, Special};

use crate::counters::Queue;
use crate::span::Span;
use crate::step::{RegisterUse, Step, hwreg};
use crate::{Hazard, HazardKind};

/// Where an outstanding instruction will put its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Destination {
    Registers(Span),
    /// LDS, from memory. Not even this wave may read it yet.
    LdsByLoad,
    /// LDS, from registers. This wave's later reads follow it in order.
    LdsByStore,
    /// The same, once a barrier has told other waves to go on.
    LdsByStoreBeforeBarrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Outstanding {
    queue: Queue,
    /// How many instructions are known to finish after it, which is the largest count that waits for it.
    younger: u8,
    destination: Destination,
    /// Whether EXEC has been written since, so that a later load may be for other lanes. Only gfx12 needs to know.
    lanes_may_differ: bool,
    /// Whether it uses a sampler. On RDNA, such a load and another kind may write their registers in either order.
    samples: bool,
    pc: u64,
}

impl Outstanding {
    /// Whether a 16-bit load can undo what this instruction puts in the register's other half. AMD has seen it from
    /// gfx11 on with loads from memory, and LLVM allows for it with those from LDS too.
    fn writes_back_other_half(&self, step: &Step) -> bool {
        step.instruction.target.has_true16() && step.is_valu() && (self.queue == Queue::Vector || step.is_pedantic())
    }

    /// Whether its data is sure to be in place before that of a later load to the same registers.
    fn lands_before(&self, step: &Step, later_queues: &[Queue]) -> bool {
        let generation = step.family().generation();
        let is_mixed = generation != Generation::Gfx9 && self.samples != step.samples();
        let is_unordered = self.queue.is_vector_load() && (generation == Generation::Gfx12 || is_mixed);
        later_queues == [self.queue] && self.queue.is_in_order() && (!is_unordered || self.lanes_may_differ)
    }
}

/// A wave's outstanding instructions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct InFlight {
    /// Sorted. A flat load has an entry in each of its queues.
    entries: Vec<Outstanding>,
    /// Whether any write of this wave to LDS may have finished. From then on a read may be of older bytes, as in
    /// double buffering, which only addresses could tell; so writes to LDS are no longer followed. Nor are they without
    /// [`Options::lds`](crate::Options::lds).
    lds_is_filled: bool,
    /// Whether the wave has asked where LDS is. Until then, none of its flat addresses can point there.
    knows_lds: bool,
}

impl InFlight {
    pub(crate) fn advance(&mut self, step: &Step, hazards: &mut Vec<Hazard>) {
        if step.class == Class::Wait {
            self.retire(|entry| entry.queue.left_by(step).is_some_and(|left| entry.younger >= left));
        }
        let queues = Queue::joined_by(step);
        self.knows_lds |= step.reads_special(Special::SharedBase) || step.gets(&[hwreg::SH_MEM_BASES]);
        // Assembly whose flat addresses are all global, as in the runtime's copy kernels, waits on memory alone.
        let is_global = step.instruction.encoding == Encoding::Flat && !self.knows_lds;
        let result_queues = if is_global { &queues[..1] } else { queues };
        self.check_registers(step, result_queues, hazards);
        self.lds_is_filled |= !step.conditions.options.lds;
        self.check_lds(step, hazards);
        if !queues.is_empty() {
            self.issue(step, queues, result_queues);
        }
        if step.family().generation() == Generation::Gfx12 && step.writes(Span::EXEC) {
            for entry in self.entries.iter_mut().filter(|entry| entry.queue.is_vector_load()) {
                entry.lanes_may_differ = true;
            }
        }
        // A barrier has answered its signal by the time that it lets the wave go.
        if step.name == "s_barrier_wait" {
            self.retire(|entry| entry.destination == Destination::Registers(Span::SCC));
        }
        if step.name == "tensor_load_to_lds" {
            self.lds_is_filled = true;
            self.retire(|_| false);
        }
        if matches!(step.name, "s_barrier" | "s_barrier_signal" | "s_barrier_signal_isfirst") {
            for entry in self.entries.iter_mut().filter(|entry| entry.destination == Destination::LdsByStore) {
                entry.destination = Destination::LdsByStoreBeforeBarrier;
            }
        }
    }

    pub(crate) fn after_unknown_code(&self) -> InFlight {
        InFlight { entries: Vec::new(), lds_is_filled: true, knows_lds: self.knows_lds }
    }

    pub(crate) fn join(&mut self, other: &InFlight) {
        crate::merge(&mut self.entries, &other.entries, |entry| (entry.queue, entry.destination));
        self.lds_is_filled |= other.lds_is_filled;
        self.knows_lds |= other.knows_lds;
        self.retire(|_| false);
    }

    fn retire(&mut self, is_done: impl Fn(&Outstanding) -> bool) {
        let writes_lds = |entry: &Outstanding| !matches!(entry.destination, Destination::Registers(_));
        self.lds_is_filled |= self.entries.iter().any(|entry| writes_lds(entry) && is_done(entry));
        self.entries.retain(|entry| !(is_done(entry) || self.lds_is_filled && writes_lds(entry)));
    }

    /// Reports the youngest load that is touched in each queue, and goes on as if the wait for it were there. So one
    /// missing wait is one finding.
    fn check_registers(&mut self, step: &Step, result_queues: &[Queue], hazards: &mut Vec<Hazard>) {
        let is_touched = |entry: &Outstanding| match entry.destination {
            Destination::Registers(loaded) => step.accesses.iter().any(|access| access.span.overlaps(loaded.whole())),
            _ => false,
        };
        if !self.entries.iter().any(is_touched) {
            return;
        }
        let conflict = |entry: &Outstanding| {
            let Destination::Registers(loaded) = entry.destination else { return None };
            let reach = |it: &RegisterUse| {
                if it.writes && entry.writes_back_other_half(step) { loaded.whole() } else { loaded }
            };
            let touching = step.accesses.iter().filter_map(|it| Some((it, it.span.shared(reach(it))?)));
            let early = touching.filter(|(it, _)| !(it.writes && entry.lands_before(step, result_queues)));
            let (access, shared) = early.min_by_key(|(it, _)| it.writes)?;
            Some((*entry, loaded, *access, shared))
        };
        while let Some((entry, loaded, access, shared)) = self.entries.iter().find_map(conflict) {
            let parts: Vec<Outstanding> = self.entries.iter().filter_map(conflict).map(|found| found.0).collect();
            let other_queue = parts.into_iter().find(|part| part.pc == entry.pc && part.queue != entry.queue);
            let waited: Vec<Outstanding> = [entry].into_iter().chain(other_queue).collect();
            let waits: Vec<String> = waited.iter().map(|entry| format!("`{}`", wait_for(entry, step))).collect();
            let reason = match (entry.queue, other_queue) {
                _ if !shared.overlaps(loaded) => "; a 16-bit load may write back the other half's old value",
                (Queue::Vector, None) if access.writes && entry.samples != step.samples() && step.is_vmem() => {
                    "; samples and other loads may write their registers in any order"
                }
                (queue, None) if access.writes && queue.is_vector_load() && result_queues == [queue] => {
                    "; gfx12's loads may write their registers in any order"
                }
                (Queue::Scalar, _) => "; scalar loads return in any order, so only 0 will do",
                (_, Some(_)) => "; a flat load is on both counters",
                _ => "",
            };
            let used = if access.writes { "overwritten" } else { "read" };
            hazards.push(Hazard {
                kind: HazardKind::Wait,
                pc: step.pc,
                earlier_pc: entry.pc,
                summary: format!("{shared} is {used} while a load to it is outstanding"),
                role: format!("{} {shared}", access.verb()),
                earlier_role: format!("loads {loaded}, and no wait covers it"),
                help: format!("put {} before this instruction{reason}", waits.join(" and ")),
            });
            self.retire(|other| waited.iter().any(|it| other.queue == it.queue && other.younger >= it.younger));
        }
    }

    /// Reports a read of LDS when all that the wave has ever put there is still outstanding.
    fn check_lds(&mut self, step: &Step, hazards: &mut Vec<Hazard>) {
        let reads_lds = step.class == Class::Lds && step.has(Property::Load);
        let may_be_own_store = || self.entries.iter().any(|entry| entry.destination == Destination::LdsByStore);
        if !reads_lds || step.instruction.modifiers.gds || may_be_own_store() {
            return;
        }
        let youngest = |destination| self.entries.iter().find(|entry| entry.destination == destination);
        let (entry, summary, earlier_role, place) =
            match (youngest(Destination::LdsByStoreBeforeBarrier), youngest(Destination::LdsByLoad)) {
                (Some(store), _) => (
                    store,
                    "LDS is read after a barrier that did not wait for the writes to it",
                    "writes LDS, and is still outstanding at the barrier",
                    "before the barrier",
                ),
                (None, Some(load)) => (
                    load,
                    "LDS is read while the loads to it are outstanding",
                    "loads to LDS, and no wait covers it",
                    "before this instruction, and before the barrier if other waves read the data",
                ),
                (None, None) => return,
            };
        hazards.push(Hazard {
            kind: HazardKind::Wait,
            pc: step.pc,
            earlier_pc: entry.pc,
            summary: summary.into(),
            role: "reads LDS".into(),
            earlier_role: earlier_role.into(),
            help: format!("put `{}` {place}", wait_for(entry, step)),
        });
        self.lds_is_filled = true;
        self.retire(|_| false);
    }

    fn issue(&mut self, step: &Step, queues: &[Queue], result_queues: &[Queue]) {
        for entry in self.entries.iter_mut().filter(|entry| entry.queue.is_in_order()) {
            entry.younger += u8::from(queues.contains(&entry.queue));
        }
        let (samples, pc) = (step.samples(), step.pc);
        let mut add = |queue, destination| {
            self.entries.push(Outstanding { queue, younger: 0, destination, lanes_may_differ: false, samples, pc })
        };
        if let Some(result) = step.result().or((step.name == "s_barrier_signal_isfirst").then_some(Span::SCC)) {
            for &queue in result_queues {
                add(queue, Destination::Registers(result));
            }
        }
        let (writes, loads_to_lds) = (step.has(Property::Store), step.instruction.loads_to_lds());
        let has_data = step.instruction.is_access() && step.source(Role::Data).is_some();
        match step.instruction.encoding {
            Encoding::Ds if writes && has_data && queues == [Queue::Lds] => add(Queue::Lds, Destination::LdsByStore),
            // Atomics and flat stores may fill LDS too, or signal that something else has.
            Encoding::Ds | Encoding::Flat => self.lds_is_filled |= has_data || queues == [Queue::Async],
            _ if loads_to_lds && step.has(Property::Multicast) => self.lds_is_filled = true,
            _ if loads_to_lds => add(queues[0], Destination::LdsByLoad),
            _ => {}
        }
        // A wait for the new load also covers an older one to the same registers.
        if let (Some(result), &[queue]) = (step.result(), result_queues) {
            self.entries.retain(|entry| match entry.destination {
                Destination::Registers(older) => !(entry.queue == queue && entry.younger > 0 && result.covers(older)),
                _ => true,
            });
        }
        self.retire(|entry| entry.younger >= entry.queue.capacity(step.instruction.target));
        self.entries.sort_unstable();
        self.entries.dedup();
    }
}

fn wait_for(entry: &Outstanding, step: &Step) -> String {
    entry.queue.wait(step.instruction.target, entry.younger)
}
