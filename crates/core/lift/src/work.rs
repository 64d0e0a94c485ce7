//! The kind and amount of work that an instruction stands for, for profiles.

use wavetank_isa::{Encoding, Instruction};

/// A row of the instruction mix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// MFMA and WMMA.
    Matrix,
    /// Vector additions, multiplications and their fused forms, in f16 or bf16.
    VectorF16,
    /// The same in f32.
    VectorF32,
    /// The same in f64.
    VectorF64,
    /// Reciprocals, roots, exponentials, logarithms and trigonometry.
    Transcendental,
    /// Integer arithmetic, moves, comparisons, conversions and the rest.
    VectorOther,
    /// Global, buffer, flat and scratch instructions.
    VectorMemory,
    /// DS instructions, permutations included.
    Lds,
    /// SMEM instructions.
    ScalarMemory,
    /// Scalar arithmetic.
    Scalar,
    /// Branches, calls and the end of the program.
    Branch,
    /// Barriers.
    Barrier,
    /// Waits for counters, and other instructions that only steer timing.
    Wait,
}

impl Class {
    /// Every class, with its name in reports.
    pub const NAMED: [(Class, &'static str); 13] = [
        (Class::Matrix, "matrix"),
        (Class::VectorF16, "vector_f16"),
        (Class::VectorF32, "vector_f32"),
        (Class::VectorF64, "vector_f64"),
        (Class::Transcendental, "transcendental"),
        (Class::VectorOther, "vector_other"),
        (Class::VectorMemory, "vector_memory"),
        (Class::Lds, "lds"),
        (Class::ScalarMemory, "scalar_memory"),
        (Class::Scalar, "scalar"),
        (Class::Branch, "branch"),
        (Class::Barrier, "barrier"),
        (Class::Wait, "wait"),
    ];

    /// Whether it works on the lanes of a wave, and not once for all of them.
    pub fn has_lanes(self) -> bool {
        self <= Class::Lds
    }
}

/// What one instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    /// Its row of the mix.
    pub class: Class,
    /// Floating-point operations in each active lane, in f16, f32 and f64. A fused multiply-add is two. Matrix
    /// products have none here: the IR describes them.
    pub flops: [u8; 3],
    /// Whether it waits for loads.
    pub awaits_loads: bool,
    /// For an LDS instruction with two addresses, the bytes at each. The IR joins them where they are adjacent.
    pub piece_bytes: Option<u8>,
}

const TRANSCENDENTALS: [&str; 8] = ["rcp", "rsq", "sqrt", "exp", "log", "sin", "cos", "tanh"];
const PRODUCTS: [&str; 4] = ["mfma", "smfmac", "wmma", "swmmac"];
const BRANCHES: [&str; 7] = ["branch", "cbranch", "call", "setpc", "swappc", "endpgm", "subvector"];
const WAITS: [&str; 7] = ["wait", "waitcnt", "nop", "delay", "clause", "sleep", "setprio"];

impl Work {
    /// A VOPD pair is one instruction, with the operations of both halves.
    pub fn of(instruction: &Instruction) -> Work {
        if let Some([x, y]) = instruction.components().map(|halves| halves.map(|half| Work::of(&half))) {
            return Work { class: x.class.min(y.class), flops: [0, 1, 2].map(|at| x.flops[at] + y.flops[at]), ..x };
        }
        let name = instruction.name();
        let verb = name.split('_').nth(1).unwrap_or_default();
        let class = match instruction.encoding {
            Encoding::Smem => Class::ScalarMemory,
            Encoding::Ds => Class::Lds,
            _ if PRODUCTS.contains(&verb) => Class::Matrix,
            _ if let Some(operation) = name.strip_prefix("v_") => return arithmetic(operation),
            _ if !name.starts_with("s_") => Class::VectorMemory,
            _ if BRANCHES.contains(&verb) => Class::Branch,
            _ if WAITS.contains(&verb) => Class::Wait,
            _ if verb == "barrier" => Class::Barrier,
            _ => Class::Scalar,
        };
        Work {
            class,
            flops: [0; 3],
            awaits_loads: name == "s_waitcnt" || name.starts_with("s_wait_loadcnt"),
            piece_bytes: name.contains("_2addr").then(|| if name.ends_with("b64") { 8 } else { 4 }),
        }
    }
}

/// `operation` is what follows `v_`.
fn arithmetic(operation: &str) -> Work {
    const CLASSES: [Class; 3] = [Class::VectorF16, Class::VectorF32, Class::VectorF64];
    let (elements, operation) = operation.strip_prefix("pk_").map_or((1, operation), |rest| (2, rest));
    let operation = operation.strip_prefix("s_").unwrap_or(operation);
    let verb = operation.split('_').next().unwrap_or_default();
    // The last type in a name is that of the sources.
    let precision = operation.rsplit('_').find_map(|part| match part {
        "f16" | "bf16" | "fp8" | "bf8" => Some(0),
        "f32" => Some(1),
        "f64" => Some(2),
        _ => None,
    });
    let is_transcendental = TRANSCENDENTALS.contains(&verb);
    let operations = match verb {
        "add" | "sub" | "subrev" | "mul" => 1,
        "fma" | "fmac" | "fmaak" | "fmamk" | "mad" | "mac" | "madak" | "madmk" => 2,
        "div" if operation.starts_with("div_fmas") => 2,
        "dot2" | "dot2acc" | "dot2c" => 4,
        "dot4" => 8,
        _ => is_transcendental.into(),
    };
    let mut work = Work { class: Class::VectorOther, flops: [0; 3], awaits_loads: false, piece_bytes: None };
    if let Some(precision) = precision.filter(|_| operations != 0) {
        work.flops[precision] = elements * operations;
        work.class = if is_transcendental { Class::Transcendental } else { CLASSES[precision] };
    }
    work
}
