//! The passes that change a block, on the text files beside this one.

use wavetank_interp::Guest;
use wavetank_ir::{Block, Symbols, scalar};
use wavetank_machine::{Memory, Wave};

use super::Variant;
use super::guess::specialise;
use super::lookahead::Lookahead;
use super::merge::merge_loads;
use super::patterns::{Misguesses, Waiting};

/// The first block without its dead writes. The others are the code around it.
fn liveness(blocks: &[Block]) -> String {
    let lift = |variant: Variant| blocks.iter().find(|block| block.location == variant.location).cloned();
    let variant = Variant { location: blocks[0].location, full_exec: false };
    let (block, may_repeat) = Lookahead::default().lift(variant, lift).unwrap();
    format!("{block}# may repeat: {may_repeat}\n")
}

/// The block under the guesses that one wave suggests. In it, v0 is the lane's number, v1 is that number's square,
/// s0 is 0x1000 and s3 is 0x20000.
fn guesses(block: &Block) -> String {
    let (mut wave, memory) = (Wave::default(), Memory::default());
    wave.location = block.location;
    wave.scalars[..4].copy_from_slice(&[0x1000, 0, 0, 0x2_0000]);
    wave.scalars[scalar::EXEC.into()..][..2].fill(!0);
    for lane in 0..wave.lanes() {
        (wave.vector_mut(0)[lane], wave.vector_mut(1)[lane]) = (lane as u32, (lane * lane) as u32);
    }
    let pinned = memory.pin();
    let guest = &mut Guest::of(&wave, &mut [], &pinned);
    match specialise(block, &Misguesses::default(), 8, &mut Waiting { wave: &mut wave, guest, lds_bytes: 0 }) {
        Some((block, assumed)) => format!("{block}# steps: {:?}; blame: {:?}\n", assumed.steps, assumed.blame),
        None => "# no guess\n".into(),
    }
}

#[test]
fn passes_give_what_their_files_expect() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/analysis/tests");
    wavetank_filetests::check(folder, Symbols::default(), |pass, mut blocks| match pass {
        "liveness" => liveness(&blocks),
        "guesses" => guesses(&blocks[0]),
        "merge loads" => {
            merge_loads(&mut blocks[0]);
            blocks[0].to_string()
        }
        _ => panic!("no pass is named `{pass}`"),
    });
}
