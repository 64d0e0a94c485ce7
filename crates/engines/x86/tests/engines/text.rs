//! The random blocks also serve to test the IR's text form.

use wavetank_ir::{Block, Builder, Frontend, Location, Symbols, parse};

use crate::generator::{Generator, MIXES};

/// All that the nodes and the exit hold, apart from where the constants stand. It owes nothing to the printer.
fn contents(block: &Block) -> Vec<String> {
    let (mut names, mut lines) = (vec![], vec![]);
    for (value, node) in block.values() {
        if let Some(bits) = block.constant(value) {
            names.push(format!("{bits} {:?}", node.ty));
            continue;
        }
        let args: Vec<_> = node.args.iter().map(|arg| &names[arg.index()]).collect();
        lines.push(format!("{:?}", (node.op, args, node.ty, node.shape, node.origin)));
        names.push(lines.len().to_string());
    }
    let mut exit = block.exit.clone();
    for value in exit.values_mut().into_iter().flatten() {
        lines.push(names[std::mem::take(&mut value.0) as usize].clone());
    }
    lines.push(format!("{:?}", (block.location, &block.instructions, exit)));
    lines
}

#[test]
fn a_printed_block_parses_to_itself() {
    let routines = MIXES.each_ref();
    for seed in 0..300 {
        let generator = Generator { seed, length: 2 + seed % 149, start: 0x100 };
        let block = generator.lift(&[], Builder::new(Location::entry(0x100 + seed % 3 * 4, 32 << (seed % 2), 0x3f0)));
        let (text, symbols) =
            (block.to_string(), Symbols { routines: &routines, matrices: &block.matrices, ..Symbols::default() });
        let parsed = parse(&text, symbols).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!(contents(&parsed[0]), contents(&block), "{text}");
        assert_eq!(parsed[0].to_string(), text);
    }
}
