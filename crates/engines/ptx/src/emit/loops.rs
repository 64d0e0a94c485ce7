//! The loops of a kernel. The order of its blocks may put what follows a loop in the midst of it.

use std::collections::BTreeSet;

use wavetank_flow::FlowGraph;

/// The blocks of each loop, of which the first is its head. A loop comes before those that it contains.
pub(super) fn bodies(kernel: &FlowGraph) -> Vec<BTreeSet<usize>> {
    let predecessors = kernel.predecessors();
    let body = |head: usize| {
        let (mut body, mut pending) = (BTreeSet::from([head]), vec![head]);
        while let Some(block) = pending.pop() {
            pending.extend(predecessors[block].iter().filter(|&&from| from > head && body.insert(from)));
        }
        body
    };
    (0..predecessors.len()).filter(|&head| predecessors[head].iter().any(|&from| from >= head)).map(body).collect()
}
