//! Which kernels an operation becomes.

use wavetank_tensor::{Binary, Element, Kind, Layout, Operand, Operation, Target};

/// Column-major f32 tensors, of which the last is the output. Labels take their extents in the order of the alphabet.
pub fn operation(kind: Kind, tensors: &str, extents: &[u64]) -> Operation {
    let operand = |letters: &str| {
        let own: Vec<u64> = letters.bytes().map(|letter| extents[usize::from(letter - b'a')]).collect();
        let modes: Vec<i32> = letters.bytes().map(i32::from).collect();
        Operand::new(Layout::column_major(Element::F32, &own).unwrap(), &modes)
    };
    let mut operands: Vec<_> = tensors.split(',').map(operand).collect();
    let output = operands.pop().unwrap();
    Operation::new(kind, operands, None, output, Element::F32).unwrap()
}

/// The best candidate's name, and its kernels' sources.
fn best(kind: Kind, tensors: &str, extents: &[u64]) -> (String, Vec<String>) {
    let (operation, target) = (operation(kind, tensors, extents), Target::new("gfx90a"));
    let candidate = operation.candidates(&target).unwrap()[0];
    let kernels = operation.kernels(&target, candidate, &operation.placeholders(u64::MAX)).unwrap();
    (candidate.to_string(), kernels.into_iter().map(|kernel| kernel.source).collect())
}

const PERMUTATION: Kind = Kind::Elementwise(Vec::new());
const SUM: Kind = Kind::Reduction(Binary::Add);

#[test]
fn the_method_follows_the_shape() {
    for (kind, tensors, extents, method) in [
        (PERMUTATION, "abc,acb", &[64, 64, 64][..], "elementwise"),
        (PERMUTATION, "abc,cba", &[64, 64, 64], "transpose"),
        (PERMUTATION, "b,ab", &[64, 64], "elementwise"),
        (SUM, "ab,ba", &[64, 64], "transpose"),
        (SUM, "a,", &[1 << 20], "reduction_split"),
        (Kind::Contraction, "ab,b,a", &[64, 64], "reduction"),
        (Kind::Contraction, "ab,bc,ac", &[64, 64, 64], "gemm"),
        (Kind::Contraction, "ab,bc,c,a", &[500, 500, 500], "trinary_bc_first"),
        (Kind::Contraction, "b,bc,ac,a", &[500, 500, 500], "trinary_ab_first"),
    ] {
        let name = best(kind, tensors, extents).0;
        assert!(name.starts_with(method), "{tensors} became {name}");
    }
}

#[test]
fn a_new_size_reuses_the_source() {
    for (kind, tensors) in [(PERMUTATION, "abc,cba"), (SUM, "abc,b"), (Kind::Contraction, "ab,bc,ac")] {
        assert!(best(kind.clone(), tensors, &[33, 45, 51]) == best(kind, tensors, &[47, 39, 41]), "{tensors}");
    }
}

#[test]
fn an_empty_output_needs_no_kernel() {
    for (kind, tensors) in [(PERMUTATION, "abc,cba"), (SUM, "abc,a"), (Kind::Contraction, "ab,bc,ac")] {
        assert!(best(kind, tensors, &[0, 5, 5]).1.is_empty());
    }
}
