//! Carries what is outstanding through a graph, joining it where paths meet, until nothing changes.

use std::collections::{BTreeSet, HashSet};

use wavetank_hazards::{Hazard, Pending, mode_after};

use crate::facts::{Effects, Facts};
use crate::graph::{Graph, Way};

/// How many sets of facts a block keeps apart. Further paths forget their answers, and after as many again, all.
const MOST_FACTS: usize = 32;

/// The paths into a block that agree on their facts and their MODE.
struct Arrival {
    facts: Facts,
    mode: u32,
    pending: Pending,
    /// In the block, when it was last followed from here.
    hazards: Vec<Hazard>,
}

/// What is outstanding on the ways into each block of a graph.
pub struct Flow<'a> {
    graph: &'a Graph,
    arrivals: Vec<Vec<Arrival>>,
}

impl Graph {
    /// Follows every path from the entry. Only on the way to a hazard does it take the time to rule out impossible ones.
    pub fn flow(&self, start: &Pending) -> Flow<'_> {
        let mut flow = Flow { graph: self, arrivals: self.nodes.iter().map(|_| Vec::new()).collect() };
        flow.settle(start, &vec![true; self.nodes.len()], None);
        let has_hazards = |arrivals: &Vec<Arrival>| arrivals.iter().any(|arrival| !arrival.hazards.is_empty());
        let suspects: Vec<usize> = (0..self.nodes.len()).filter(|&index| has_hazards(&flow.arrivals[index])).collect();
        if !suspects.is_empty() {
            flow.settle(start, &self.leading_to(suspects), Some(&Effects::new(self)));
        }
        flow
    }

    /// For each block, whether a path leads from it to one of these.
    fn leading_to(&self, mut work: Vec<usize>) -> Vec<bool> {
        let mut sources = vec![Vec::new(); self.nodes.len()];
        for (from, node) in self.nodes.iter().enumerate() {
            node.edges.iter().for_each(|&(to, _)| sources[to].push(from));
        }
        let mut leads = vec![false; self.nodes.len()];
        while let Some(index) = work.pop() {
            leads[index] = true;
            work.append(&mut sources[index]);
        }
        leads
    }
}

impl Flow<'_> {
    /// Works out the chosen blocks afresh.
    fn settle(&mut self, start: &Pending, is_chosen: &[bool], effects: Option<&Effects>) {
        let graph = self.graph;
        self.arrivals.iter_mut().zip(is_chosen).filter(|(_, is_chosen)| **is_chosen).for_each(|(it, _)| it.clear());
        // In address order, a block mostly comes after all that lead to it.
        let mut work = BTreeSet::from_iter(self.arrive(graph.entry, Facts::default(), 0, start));
        while let Some((index, way_in)) = work.pop_first() {
            let (node, arrival) = (&graph.nodes[index], &mut self.arrivals[index][way_in]);
            let (facts, mut mode, mut pending) = (arrival.facts.clone(), arrival.mode, arrival.pending.clone());
            arrival.hazards.clear();
            for (pc, instruction) in &node.instructions {
                pending.step(instruction, *pc, mode, &mut arrival.hazards);
                mode = mode_after(instruction, mode);
            }
            for &(to, way) in node.edges.iter().filter(|&&(to, _)| is_chosen[to]) {
                let after_call = (way == Way::OverCall).then(|| pending.after_unknown_code());
                for facts in effects.map_or_else(|| vec![Facts::default()], |it| it.follow(&facts, index, (to, way))) {
                    work.extend(self.arrive(to, facts, mode, after_call.as_ref().unwrap_or(&pending)));
                }
            }
        }
    }

    /// Adds a path into a block. If that is news, gives the place from which to follow the block again.
    fn arrive(&mut self, index: usize, facts: Facts, mode: u32, pending: &Pending) -> Option<(usize, usize)> {
        let arrivals = &mut self.arrivals[index];
        let find = |facts: &Facts| arrivals.iter().position(|arrival| arrival.facts == *facts && arrival.mode == mode);
        let fits = |facts: &Facts, most| arrivals.len() < most || find(facts).is_some();
        let facts = if fits(&facts, MOST_FACTS) { facts } else { facts.without_answers() };
        let facts = if fits(&facts, 2 * MOST_FACTS) { facts } else { Facts::default() };
        match find(&facts) {
            Some(known) => arrivals[known].pending.join(pending).then_some((index, known)),
            None => {
                arrivals.push(Arrival { facts, mode, pending: pending.clone(), hazards: Vec::new() });
                Some((index, arrivals.len() - 1))
            }
        }
    }

    /// The hazards in address order. Of those that share an instruction, which one fix would cure, only the first.
    pub fn hazards(&self) -> Vec<Hazard> {
        let mut hazards: Vec<&Hazard> = self.arrivals.iter().flatten().flat_map(|arrival| &arrival.hazards).collect();
        hazards.sort_by_key(|hazard| (hazard.pc, std::cmp::Reverse(hazard.earlier_pc)));
        let (mut later, mut earlier) = (HashSet::new(), HashSet::new());
        hazards.retain(|it| later.insert((it.kind, it.pc)) && earlier.insert((it.kind, it.earlier_pc)));
        hazards.into_iter().cloned().collect()
    }

    /// What is outstanding just before `pc`, on each way there, with MODE.
    pub fn before(&self, pc: u64) -> impl Iterator<Item = (Pending, u32)> {
        let index = self.graph.nodes.partition_point(|node| node.start <= pc).saturating_sub(1);
        self.arrivals[index].iter().map(move |arrival| {
            let (mut pending, mut mode) = (arrival.pending.clone(), arrival.mode);
            for (at, instruction) in self.graph.nodes[index].instructions.iter().take_while(|(at, _)| *at < pc) {
                pending.step(instruction, *at, mode, &mut Vec::new());
                mode = mode_after(instruction, mode);
            }
            (pending, mode)
        })
    }
}
