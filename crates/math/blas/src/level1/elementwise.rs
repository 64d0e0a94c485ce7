//! Routines that treat each position of one or two vectors on its own.

use super::{precisions, program};
use crate::arguments::Batching;
use crate::call::Call;
use crate::operands::{Argument, Array, Scalar};
use crate::program::{GRID_LIMIT, groups};
use crate::status::{Result, Status};
use crate::types::Type;

const THREADS: i64 = 256;
/// How many positions a thread takes, until the grid reaches its limit.
const PER_THREAD: i64 = 4;

/// y += alpha x.
pub fn axpy(call: &Call) -> Result<()> {
    let Some(vectors) = Vectors::of(call) else { return Ok(()) };
    Status::InvalidPointer.when(call.address("alpha") == 0)?;
    precisions::check(call, "alpha", precisions::AXPY)?;
    let alpha = call.scalar("alpha");
    if alpha.is_zero() {
        return Ok(());
    }
    Status::InvalidPointer.when(alpha.is_nonzero() && vectors.has_null())?;
    vectors.launch(call, "blas_axpy", alpha.ty, Writes::Y, &[&alpha])
}

/// x *= alpha.
pub fn scal(call: &Call) -> Result<()> {
    let Some(vectors) = Vectors::of(call).filter(|vectors| vectors.x.step > 0) else { return Ok(()) };
    precisions::check(call, "alpha", precisions::SCAL)?;
    let alpha = call.scalar("alpha");
    // Only scal_ex lets x be null when there is nothing to do.
    let needs_x = !(alpha.is_one() && precisions::is_extension(call));
    Status::InvalidPointer.when(alpha.is_null() || needs_x && vectors.has_null())?;
    if alpha.is_one() { Ok(()) } else { vectors.launch(call, "blas_scal", alpha.ty, Writes::Both, &[&alpha]) }
}

/// y = x.
pub fn copy(call: &Call) -> Result<()> {
    move_elements(call, "blas_copy", Writes::Y)
}

/// Exchanges x and y.
pub fn swap(call: &Call) -> Result<()> {
    move_elements(call, "blas_swap", Writes::Both)
}

fn move_elements(call: &Call, kernel: &'static str, writes: Writes) -> Result<()> {
    let Some(vectors) = Vectors::of(call) else { return Ok(()) };
    Status::InvalidPointer.when(vectors.has_null())?;
    vectors.launch(call, kernel, call.ty(), writes, &[])
}

/// Applies a Givens rotation to each pair of elements.
pub fn rot(call: &Call) -> Result<()> {
    let Some(vectors) = Vectors::of(call) else { return Ok(()) };
    Status::InvalidPointer.when(vectors.has_null() || call.address("c") == 0 || call.address("s") == 0)?;
    precisions::check(call, "s", precisions::ROT)?;
    let (cosine, sine) = (call.scalar("c"), call.scalar("s"));
    vectors.launch(call, "blas_rot", sine.ty, Writes::Both, &[&cosine, &sine])
}

/// Applies a modified Givens rotation to each pair of elements.
pub fn rotm(call: &Call) -> Result<()> {
    const IDENTITY: f64 = -2.0;
    let Some(vectors) = Vectors::of(call) else { return Ok(()) };
    let mut param = call.array("param");
    Status::InvalidPointer.when(param.is_null())?;
    let mut given = Modified::default();
    if !call.has_device_pointers() && !param.indirect {
        let entry = |at: usize| Scalar::at(param.address + at as u64 * param.ty.bytes() as u64, param.ty, false);
        given = Modified(std::array::from_fn(|at| entry(at).known().unwrap_or_default()[0]));
        if given.0[0] == IDENTITY && param.stride == 0 {
            return Ok(());
        }
        param.address = 0;
    }
    Status::InvalidPointer.when(vectors.has_null())?;
    if !call.has_device_pointers() && call.batching() != Batching::Plain {
        return Err(call.not_implemented("host pointer mode, as in rocBLAS,"));
    }
    vectors.launch(call, "blas_rotm", call.ty(), Writes::Both, &[&param, &given])
}

/// The flag and the four entries of a modified rotation.
#[derive(Default)]
struct Modified([f64; 5]);

impl Argument for Modified {
    fn append_to(&self, words: &mut Vec<u64>) {
        words.extend(self.0.map(f64::to_bits));
    }
}

#[derive(PartialEq)]
enum Writes {
    Y,
    Both,
}

/// The vectors of a call. A routine with no y has x twice.
struct Vectors {
    n: i64,
    batches: i64,
    x: Array,
    y: Array,
}

impl Vectors {
    /// `None` if there are no elements.
    fn of(call: &Call) -> Option<Vectors> {
        let (n, batches) = (call.int("n"), call.batch_count());
        let vector = |name| call.array(if call.has(name) { name } else { "x" }).vector(n);
        (n > 0 && batches > 0).then(|| Vectors { n, batches, x: vector("x"), y: vector("y") })
    }

    fn has_null(&self) -> bool {
        self.x.is_null() || self.y.is_null()
    }

    fn launch(
        &self,
        call: &Call,
        kernel: &'static str,
        factor: Type,
        writes: Writes,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        // With an increment of 0, BLAS updates one element again and again, in order. That is work for one thread.
        let in_order = self.y.step == 0 || self.x.step == 0 && writes == Writes::Both;
        let (workgroups, threads) = if in_order {
            (1, 1)
        } else {
            (groups(self.n, THREADS * PER_THREAD).min(GRID_LIMIT), groups(self.n.min(THREADS), 64) * 64)
        };
        let program = program(include_str!("elementwise.hip")).with_type("T", self.x.ty).with_type("S", factor);
        let vectors: &[&dyn Argument] = &[&self.n, &self.batches, &self.x, &self.y];
        let grid = [workgroups, self.batches.min(GRID_LIMIT), 1];
        call.launch(&program, kernel, grid, [threads as u32, 1, 1], &[vectors, arguments].concat())
    }
}
