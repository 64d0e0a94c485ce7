//! Works out the values that depend on the lane's number alone. Most shuffles go by such a value, and then need no
//! search through the slices.
//!
//! ```text
//! before:  from = lane & ~15 | (lane - 1) & 15;  shuffle(x, from)
//! after:   permute(x, table)                     with slices of 16 lanes
//! ```

use wavetank_ir::eval::evaluate;
use wavetank_ir::{Block, Op, Shape, Type, Value};

/// A word for each lane. Past the last lane they repeat.
pub type Table = [u32; 64];

/// Turns such values into `Op::Table`s, and gives those. A `Bool`'s has all ones for true. No node changes its place.
pub fn fold_tables(block: &mut Block, width: usize) -> Vec<Table> {
    let (mut known, mut tables) = (vec![None::<usize>; block.nodes.len()], Vec::<Table>::new());
    let lanes = block.location.lanes();
    // What a lane is taken from needs a home in memory, and what an access adds may be checked as a row.
    let mut must_stay = vec![false; block.nodes.len()];
    for (value, node) in block.values() {
        let bits = |arg: Value, lane: usize| match known[arg.index()] {
            Some(number) => Some(u64::from(tables[number][lane]) & block[arg].ty.ones()),
            None => block.constant(arg),
        };
        let word = |lane: usize| match node.op {
            Op::LaneId => lane as u64,
            Op::Mask => bits(node.args[0], 0).unwrap_or(0) >> lane & 1,
            op => {
                let args = std::array::from_fn(|position| {
                    node.args.get(position).and_then(|&arg| bits(arg, lane)).unwrap_or(0)
                });
                evaluate(op, block[node.args[0]].ty, args)
            }
        };
        let has_formula = node.op.is_elementwise() || matches!(node.op, Op::LaneId | Op::Mask);
        if node.shape == Shape::Lane
            && has_formula
            && node.ty != Type::B64
            && node.args.iter().all(|&arg| bits(arg, 0).is_some())
        {
            let factor = if node.ty == Type::Bool { !0 } else { 1 };
            tables.push(std::array::from_fn(|lane| word(lane % lanes) as u32 * factor));
            known[value.index()] = Some(tables.len() - 1);
            continue;
        }
        for (position, arg) in node.args.iter().enumerate() {
            must_stay[arg.index()] |=
                node.op.access().is_some() || position == 0 && matches!(node.op, Op::Shuffle | Op::ReadLane);
        }
    }
    for index in (0..block.nodes.len()).rev() {
        let node = &mut block.nodes[index];
        match (known[index], node.op) {
            (Some(_), _) if must_stay[index] => {}
            (Some(_), Op::LaneId) => {}
            (Some(number), _) => (node.op, node.args) = (Op::Table(number as u32), Default::default()),
            (None, Op::Shuffle) => {
                let stays = |from: &Table| (0..lanes).all(|lane| from[lane] as usize % lanes / width == lane / width);
                let from = known[node.args[1].index()].filter(|_| !must_stay[node.args[1].index()]);
                node.op = if from.is_some_and(|from| stays(&tables[from])) { Op::Permute } else { Op::Shuffle };
            }
            _ => {}
        }
    }
    tables
}
