//! Convolutions and contractions against their definitions, views against index arithmetic, and number formats.

use wavetank_kernels::Element::{self, *};
use wavetank_kernels::gemm::Gemm;
use wavetank_kernels::{Convolution, Direction, Einsum, Value, View, Writer};

use crate::bench::Bench;
use crate::numbers::{NAN, Number, Random, add, decode, times};

/// Every index into so many dimensions, in row-major order.
fn every(lengths: &[u64]) -> impl Iterator<Item = Vec<u64>> {
    (0..lengths.iter().product()).map(|flat: u64| {
        (0..lengths.len()).map(|axis| flat / lengths[axis + 1..].iter().product::<u64>() % lengths[axis]).collect()
    })
}

fn flat(lengths: &[u64], indices: &[u64]) -> usize {
    lengths.iter().zip(indices).fold(0, |flat, (length, index)| flat * length + index) as usize
}

/// Runs the GEMM of packed tensors of these shapes. Each term says which elements of A and B add to which of D.
fn check(
    bench: &mut Bench,
    element: Element,
    shapes: [&[u64]; 3],
    gemm: impl Fn([(Element, u64); 3]) -> Gemm,
    terms: impl Iterator<Item = [usize; 3]>,
    case: &str,
) {
    let (mut random, counts) = (Random(7), shapes.map(|shape| shape.iter().product::<u64>() as usize));
    let [a, b] = [0, 1].map(|index| Vec::from_iter((0..counts[index]).map(|_| random.number(element))));
    let arrays = [&a, &b, &vec![NAN; counts[2]]].map(|numbers| bench.array(element, numbers));
    bench.multiply(gemm(arrays.each_ref().map(|array| array.tensor())), case);
    let mut wanted = vec![[0.0; 2]; counts[2]];
    terms.for_each(|[i, j, to]| wanted[to] = add(wanted[to], times(a[i], b[j])));
    arrays[2].assert_holds(&wanted, case);
}

fn check_convolution(bench: &mut Bench, element: Element, it: &Convolution, is_specialised: bool) {
    let out = [0, 1].map(|axis| {
        (it.size[axis] + 2 * it.pad[axis] - it.dilation[axis] * (it.window[axis] - 1) - 1) / it.stride[axis] + 1
    });
    let (each_in, each_out) = (it.channels / it.groups, it.filters / it.groups);
    let at = |[_, c, h, w]: [u32; 4], [n, channel, y, x]: [u32; 4]| {
        (if it.channels_last { ((n * h + y) * w + x) * c + channel } else { ((n * c + channel) * h + y) * w + x })
            as usize
    };
    let loops = [it.images, it.filters, each_in, out[0], out[1], it.window[0], it.window[1]].map(u64::from);
    let terms = every(&loops).filter_map(|indices| {
        let [n, k, c, ho, wo, y, x] = std::array::from_fn(|axis| indices[axis] as u32);
        let [hi, wi] = [(0, ho, y), (1, wo, x)].map(|(axis, position, tap)| {
            (position * it.stride[axis] + tap * it.dilation[axis])
                .checked_sub(it.pad[axis])
                .filter(|&at| at < it.size[axis])
        });
        let input = at([it.images, it.channels, it.size[0], it.size[1]], [n, k / each_out * each_in + c, hi?, wi?]);
        let weight = at([it.filters, each_in, it.window[0], it.window[1]], [k, c, y, x]);
        let output = at([it.images, it.filters, out[0], out[1]], [n, k, ho, wo]);
        Some(match it.direction {
            Direction::Forward => [input, weight, output],
            Direction::BackwardData => [output, weight, input],
            Direction::BackwardWeight => [output, input, weight],
        })
    });
    let target = bench.target.clone();
    let gemm = |tensors| {
        let gemm = it.gemm(tensors).unwrap();
        let largest = gemm.tiles(&target).unwrap().into_iter().max_by_key(|tile| tile.m * tile.n);
        Gemm { tile: largest.filter(|_| is_specialised), ..gemm }
    };
    let shapes = it.shapes().unwrap();
    check(bench, element, shapes.each_ref().map(|shape| &shape[..]), gemm, terms, &format!("{element} {it:?}"));
}

const DIRECTIONS: [Direction; 3] = [Direction::Forward, Direction::BackwardData, Direction::BackwardWeight];

#[test]
fn convolutions_in_each_direction() {
    let mut bench = Bench::new("gfx908");
    for direction in DIRECTIONS {
        let (size, window, stride, dilation, pad) = ([9, 8], [3, 2], [2, 4], [1, 2], [1, 2]);
        let channels_last = direction != Direction::Forward;
        let it = Convolution {
            direction,
            channels_last,
            images: 2,
            channels: 6,
            filters: 4,
            groups: 2,
            size,
            window,
            stride,
            dilation,
            pad,
        };
        check_convolution(&mut bench, F32, &it, false);
    }
}

#[test]
#[ignore = "compiles a kernel for each seed"]
fn sweep_convolutions() {
    crate::gemm::sweep(|_, random, bench| {
        let mut pair = |least, count| [0; 2].map(|_| least + random.below(count) as u32);
        let (size, window, stride, dilation, pad) = (pair(7, 4), pair(1, 3), pair(1, 3), pair(1, 3), pair(0, 3));
        let (groups, channels_last) = (random.pick(&[1, 1, 2]), random.below(4) > 0);
        let [channels, filters] = [0; 2].map(|_| groups * random.pick(&[3, 8, 16, 16]));
        let (direction, images) = (random.pick(&DIRECTIONS), random.pick(&[1, 2, 8]));
        let it = Convolution {
            direction,
            channels_last,
            images,
            channels,
            filters,
            groups,
            size,
            window,
            stride,
            dilation,
            pad,
        };
        check_convolution(bench, random.pick(&[F16, F16, Bf16, F32]), &it, random.below(4) > 0);
    });
}

#[test]
fn a_contraction_with_many_modes_a_diagonal_and_a_lone_sum() {
    let (modes, letters) = (["kaxbylcc", "lpxqzk", "qaxcpb"], "abcklpqxyz");
    let lengths = [3, 2, 4, 2, 5, 3, 2, 2, 3, 2];
    let einsum =
        Einsum::new(&format!("{},{}->{}", modes[0], modes[1], modes[2]), &Vec::from_iter(letters.chars().zip(lengths)))
            .unwrap();
    let of = |modes: &str, all: &[u64]| Vec::from_iter(modes.chars().map(|mode| all[letters.find(mode).unwrap()]));
    let shapes = modes.map(|modes| of(modes, &lengths));
    assert_eq!(einsum.shapes(), shapes);
    let terms = every(&lengths).map(|indices| [0, 1, 2].map(|index| flat(&shapes[index], &of(modes[index], &indices))));
    let gemm = |tensors| einsum.gemm(tensors).unwrap();
    check(&mut Bench::new("gfx1250"), F16, shapes.each_ref().map(Vec::as_slice), gemm, terms, "einsum");
}

#[test]
fn transforms_compose() {
    let view = View::strided(&[5, 6], &[-10, 1]).unwrap().pad(0, 1, 2).unwrap().split(1, &[2, 4]).unwrap();
    let view = view.embed(0, 1, &[(3, 2), (2, -1)]).unwrap().merge(&[&[3, 0], &[1, 2]]).unwrap();
    for at in every(&[12, 4]) {
        let (row, column) = (2 * (at[0] % 3) as i64 - (at[1] / 2) as i64, (at[1] % 2 * 4 + at[0] / 3) as i64);
        assert_eq!(view.offset(&at), ((0..5).contains(&row) && column < 6).then_some(column - 10 * row), "{at:?}");
    }
    assert!(View::packed(&[2, 3, 4]).unwrap().merge(&[&[0, 1, 2]]).unwrap().is_linear(0));
}

/// Every code to `f32`; and back from every value, every tie between neighbours, and points just beside the ties.
#[test]
fn conversions_of_8_bit_floats() {
    let (mut bench, mut writer, mut checks) = (Bench::new("gfx900"), Writer::new(), Vec::new());
    for element in [Fp8, Bf8, Fp8Fnuz, Bf8Fnuz] {
        let values: Vec<Number> = (0..=255).map(|code| decode(element, &[code])).collect();
        let between = |at: usize, share: f64| match [values[at][0], values[(at + 1) % 256][0]] {
            [low, high] if low.is_finite() && high.is_finite() => low + (high - low) * share,
            _ => [1e6, -1e6, f64::NAN][at % 3],
        };
        let wide =
            Vec::from_iter((0..256).flat_map(|at| [0.0, 0.49, 0.5, 0.51].map(|share| [between(at, share), 0.0])));
        let codes = bench.upload(&Vec::from_iter(0..=255));
        let [from, narrowed, widened] = [(F32, &wide), (element, &vec![NAN; 1024]), (F32, &vec![NAN; 256])]
            .map(|(element, numbers)| bench.array(element, numbers));
        writer.pointer(&format!("{element}_narrowed"), element, narrowed.buffer.address());
        for (name, address) in
            [("from", from.buffer.address()), ("codes", codes.address()), ("widened", widened.buffer.address())]
        {
            writer.argument(format!("{element}_{name}"), Value::Pointer(address));
        }
        writer.line(format!(
            "{element}_narrowed[thread_x()] = to<{element}>(((f32*){element}_from)[thread_x()]);
             if (thread_x() < 256) ((f32*){element}_widened)[thread_x()] = to<f32>((({element}*){element}_codes)[thread_x()]);"
        ));
        checks.push(([(narrowed, wide), (widened, values)], from, codes));
    }
    bench.launch(&writer.finish("convert", [1; 3], [1024, 1, 1]), "conversions");
    for (array, wanted) in checks.iter().flat_map(|(pairs, ..)| pairs) {
        array.assert_holds(wanted, array.element.name());
    }
}
