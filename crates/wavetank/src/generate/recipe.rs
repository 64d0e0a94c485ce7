//! How to launch a generated kernel: as a `wavetank launch` line, and as JSON.

use serde_json::json;
use wavetank_kernels::gemm::Plan;
use wavetank_kernels::{Element, Kernel, Value};

use super::problem::{self, Request};

/// The launch parameters of a request's kernels.
pub struct Recipe<'a> {
    pub request: &'a Request<'a>,
    pub plan: &'a Plan,
    pub target: &'a str,
}

impl Recipe<'_> {
    /// What the kernel expects and what was chosen, in a few lines.
    pub fn summary(&self) -> Vec<String> {
        let (gemm, [a, b, d], plan) = (&self.request.gemm, &self.request.shapes, self.plan);
        let array = |name, element, shape: &[u64]| format!("{name}: {element} {shape:?}");
        let result = if gemm.c.is_some() { "C and D" } else { "D" };
        let arrays = [array("A", gemm.a.element, a), array("B", gemm.b.element, b), array(result, gemm.d.element, d)];
        let Plan { tile, depth, instruction, lds_bytes, occupancy, .. } = plan;
        vec![
            arrays.join("; "),
            format!(
                "{}: tile {tile}x{depth}, {instruction}, {lds_bytes} bytes of LDS, occupancy {occupancy} or more",
                self.target
            ),
        ]
    }

    /// The command that runs kernel number `index` from `file`, which is quoted already.
    pub fn line(&self, kernel: &Kernel, index: usize, file: &str) -> String {
        let list = |sizes: [u32; 3]| sizes.map(|size| size.to_string()).join(",");
        let arguments: String =
            kernel.arguments.iter().map(|it| format!(" --arg {}", self.argument(it.value, index))).collect();
        format!("wavetank launch {file} --grid {} --block {}{arguments}", list(kernel.grid), list(kernel.block))
    }

    /// The same for programs, with the plan.
    pub fn json(&self, kernels: &[Kernel], files: &[String]) -> serde_json::Value {
        let describe = |(index, kernel): (usize, &Kernel)| {
            let argument =
                |it: &wavetank_kernels::Argument| json!({"name": it.name, "value": self.argument(it.value, index)});
            let arguments: Vec<_> = kernel.arguments.iter().map(argument).collect();
            json!({"file": files[index], "name": kernel.name, "grid": kernel.grid, "block": kernel.block, "arguments": arguments})
        };
        let (plan, [a, b, d]) = (self.plan, &self.request.shapes);
        json!({
            "version": 1,
            "target": self.target,
            "shapes": {"a": a, "b": b, "d": d},
            "tile": [plan.tile.m, plan.tile.n, plan.depth],
            "instruction": plan.instruction,
            "lds_bytes": plan.lds_bytes,
            "occupancy": plan.occupancy,
            "workspace_bytes": plan.workspace_bytes,
            "kernels": kernels.iter().enumerate().map(describe).collect::<Vec<_>>(),
        })
    }

    /// An argument in the syntax of `--arg`.
    fn argument(&self, value: Value, kernel: usize) -> String {
        let gemm = &self.request.gemm;
        match value {
            Value::Pointer(problem::A) => format!("in:a.npy:{}", stored(gemm.a.element)),
            Value::Pointer(problem::B) => format!("in:b.npy:{}", stored(gemm.b.element)),
            Value::Pointer(problem::C) => format!("in:c.npy:{}", stored(gemm.d.element)),
            Value::Pointer(problem::D) => result(gemm.d.element, &self.request.shapes[2]),
            Value::Pointer(_) if kernel == 0 => format!("out:workspace.npy:u8:{}", self.plan.workspace_bytes),
            Value::Pointer(_) => "in:workspace.npy".into(),
            Value::I32(value) => format!("i32:{value}"),
            Value::U32(value) => format!("u32:{value}"),
            Value::I64(value) => format!("i64:{value}"),
            Value::U64(value) => format!("u64:{value}"),
            Value::F32(value) => format!("f32:{value:?}"),
            Value::F64(value) => format!("f64:{value:?}"),
        }
    }
}

/// `launch` has no 8-bit floats, which are saved as their bits, and no complex numbers, which are saved as pairs.
fn stored(element: Element) -> &'static str {
    if element.is_float8() { "u8" } else { element.real().name() }
}

fn result(element: Element, shape: &[u64]) -> String {
    let name = stored(element);
    let mut lengths: Vec<String> = shape.iter().chain(element.is_complex().then_some(&2)).map(u64::to_string).collect();
    if lengths.is_empty() {
        lengths.push("1".into());
    }
    format!("out:d.npy:{name}:{}", lengths.join("x"))
}

/// A file name as one word of a shell command.
pub fn quoted(name: &str) -> String {
    let name = if name.starts_with('-') { format!("./{name}") } else { name.to_owned() };
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "+-./_".contains(c));
    if is_plain { name } else { format!("'{}'", name.replace('\'', r"'\''")) }
}
