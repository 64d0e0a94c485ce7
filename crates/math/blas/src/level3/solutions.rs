//! `gemm_ex`'s solution indices. Each stands for a tile of the GEMM core: 128064 is 128 by 64.
#![allow(unsafe_code, reason = "it uses the caller's host pointers")]

use wavetank_kernels::gemm::{Gemm, Tile};

use super::general::{check_ex_types, general};
use super::matrix::Matrix;
use super::product::Product;
use crate::call::Call;
use crate::host;
use crate::operands::{Array, Scalar};
use crate::status::{Result, Status};

/// `rocblas_gemm_algo_solution_index`.
const BY_INDEX: i64 = 1;

fn index(tile: &Tile) -> i32 {
    (tile.m * 1000 + tile.n) as i32
}

/// The tile that a call of `gemm_ex` asks for, if any.
pub fn chosen_tile(call: &Call, product: &Product) -> Result<Option<Tile>> {
    let wanted = call.int("solution_index") as i32;
    if call.int("algo") != BY_INDEX || wanted <= 0 {
        return Ok(None);
    }
    let tile = product.ask_core(call, Gemm::tiles)?.into_iter().find(|tile| index(tile) == wanted);
    tile.map(Some).ok_or(Status::InvalidValue)
}

/// Lists the solutions of one problem, the most promising first.
pub fn solutions(call: &Call) -> Result<()> {
    let product = general(call, call.int("m"), call.scalar("alpha"), call.scalar("beta"))?;
    check_ex_types(call, &product)?;
    list(call, product.ask_core(call, Gemm::tiles)?.iter().map(index).collect())
}

/// Lists the solutions of problems with these types, whichever operands are transposed.
pub fn solutions_by_type(call: &Call) -> Result<()> {
    let one = Scalar::constant(call.datatype("compute_type"), 1);
    let matrix = |name| Matrix::new(Array::strided(0, call.datatype(name), 4096, 0), [1, 4096, 4096]);
    let (input, output) = (matrix("input_type"), matrix("output_type"));
    let mut indices = Vec::new();
    for [a, b] in [[false, false], [false, true], [true, false], [true, true]] {
        let product = Product::new(one, input.transposed_if(a), input.transposed_if(b), one, output);
        check_ex_types(call, &product)?;
        indices.extend(product.ask_core(call, Gemm::tiles)?.iter().map(index));
    }
    indices.sort_unstable();
    indices.dedup();
    list(call, indices)
}

/// With no array, gives the count. Otherwise it fills as much of the array as there is room for.
fn list(call: &Call, indices: Vec<i32>) -> Result<()> {
    let (array, size) = (call.address("list_array"), call.address("list_size"));
    if array == 0 || size == 0 {
        // SAFETY: the interface gives the list's size as an `int`, and the list has room for that many.
        return unsafe { host::write(size, &(indices.len() as i32).to_ne_bytes()) };
    }
    let mut room = [0; 4];
    // SAFETY: the interface gives the list's size as an `int`, and the list has room for that many.
    unsafe { host::read(size, &mut room) };
    let listed = indices.iter().take(i32::from_ne_bytes(room).max(0) as usize);
    // SAFETY: the interface gives the list's size as an `int`, and the list has room for that many.
    unsafe { host::write(array, &Vec::from_iter(listed.flat_map(|index| index.to_ne_bytes()))) }
}

pub fn kernel_name(call: &Call) -> Result<()> {
    Err(call.not_implemented("naming Tensile's kernel"))
}
