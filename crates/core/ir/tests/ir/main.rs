//! The builder, the rewriter, known bits and the text form.

mod known_bits;
mod text;

use std::sync::Arc;

use wavetank_ir::*;

fn run(pass: &str, block: &Block) -> Block {
    let mut rewriter = Rewriter::new(block, Builder::new(block.location));
    match pass {
        "fold" => {}
        "fold with a full EXEC" => rewriter.b.assume_full_exec(),
        "rewrite" => rewrite(&mut rewriter),
        _ => panic!("no pass is named `{pass}`"),
    }
    rewriter.finish()
}

/// Uses each of the rewriter's means. The file of its cases says how.
fn rewrite(rewriter: &mut Rewriter) {
    let old = rewriter.old;
    for (value, _) in old.values().filter(|(_, node)| node.op == Op::PopCount) {
        rewriter.hoist(value);
    }
    rewriter.b.probe(old.probes[0].clone());
    while let Some((value, node)) = rewriter.next_node() {
        match node.op {
            Op::Clock => {
                let zero = rewriter.b.u64(0);
                rewriter.replace(value, zero);
            }
            Op::Write(Reg::Scalar(9)) => rewriter.copy_as(value, Op::Write(Reg::Scalar(99)), &rewriter.args(value)),
            Op::Fence => rewriter.remove(value),
            Op::Store(_) => {
                rewriter.copy(value);
                rewriter.b.fence();
            }
            _ => {}
        }
    }
    rewriter.b.probe(old.probes[0].clone());
}

#[test]
fn passes_give_what_their_files_expect() {
    let probes = [ProbeCall { probe: Arc::new(()), reads: vec![], writes: vec![] }];
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ir/passes");
    wavetank_filetests::check(folder, Symbols { probes: &probes, ..Symbols::default() }, |pass, blocks| {
        blocks.iter().map(|block| run(pass, block).to_string()).collect()
    });
}
