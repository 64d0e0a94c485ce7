//! Random kernels in C, whose results are fully defined and the same for either wave size.
//!
//! Work-items share memory only across barriers, or through atomics whose order doesn't matter.
//! The templates avoid what clang 22 is known to miscompile; `docs/contributing/testing.md` lists it.

use rand::{Rng, RngCore};

use super::expression::{INTEGERS, Scope, Type, Variable, bits, is_float};

/// Work-items a workgroup: three waves of 32, or one and a half of 64.
pub const ITEMS: u32 = 96;
/// Workgroups a launch.
pub const GROUPS: u32 = 2;
/// The size of the read-only buffer.
pub const INPUT_BYTES: usize = 4096;
/// The part of the output that only one work-item uses.
pub const ITEM_BYTES: usize = 64;
/// The output has each work-item's part, then the cells of the shared atomics.
pub const OUTPUT_BYTES: usize = (ITEMS * GROUPS) as usize * ITEM_BYTES + 8 * 4 * COMMUTING_ATOMICS.len();

/// Each has four cells of its own, since two kinds on one cell would not commute.
const COMMUTING_ATOMICS: [(&str, Type); 14] = [
    ("add", "u32"),
    ("sub", "u32"),
    ("xor", "u32"),
    ("and", "u32"),
    ("or", "u32"),
    ("min", "u32"),
    ("max", "u32"),
    ("min", "i32"),
    ("max", "i32"),
    ("add", "u64"),
    ("xor", "u64"),
    ("min", "i64"),
    ("max", "u64"),
    ("add", "u16"),
];

/// Statements that only touch the work-item's own memory. `hash` takes in all that would otherwise be lost.
const PRIVATE_STATEMENTS: &[&str] = &[
    "hash += __atomic_fetch_add(&AT(u32, GLOBAL, mine, `index` & 7), `u32`, __ATOMIC_RELAXED);",
    "hash += __atomic_fetch_nand(&AT(u32, GLOBAL, mine, `index` & 7), `u32`, __ATOMIC_SEQ_CST);",
    "hash += __atomic_exchange_n(&AT(u64, GLOBAL, mine, `index` & 3), `u64`, __ATOMIC_ACQ_REL) >> 20;",
    "hash += __sync_val_compare_and_swap(&AT(u32, GLOBAL, mine, 1), AT(u32, GLOBAL, mine, `index` & 1), `u32`);",
    "hash += __atomic_fetch_max(&AT(i32, LOCAL, near, `index` & 3), `i32`, __ATOMIC_RELAXED);",
    "hash += __atomic_exchange_n(&AT(u64, LOCAL, near, `index` & 1), `u64`, __ATOMIC_RELAXED) >> 9;",
    "hash += __sync_val_compare_and_swap(&AT(u32, LOCAL, near, 0), AT(u32, LOCAL, near, `index` & 1), `u32`);",
    "hash += exchange_flat(`condition` ? (u32 *)near + 1 : `condition` ? (u32 *)mine : (u32 *)own, `u32`);",
    "hash += exchange_flat_byte(`condition` ? (u32 *)own + (`index` & 3) : (u32 *)near, `u32`);",
    "__builtin_memcpy((u8 *)mine + (`index` & 12), (u8 *)in + (`index` & 1023), `nibble`);",
    "__builtin_memcpy((u32 *)own + (`index` & 4), (u32 *)in + (`index` & 255), 12);",
    "AT(u32x4, GLOBAL, mine, `index` & 1) ^= AT(u32x4, LOCAL, near, 0) + AT(u32x4, , own, `index` & 1).wzyx;",
    "hash += recurse(`index` & 3, `u32`);",
];

/// Statements that all work-items of a workgroup must reach together.
const CONVERGENT_STATEMENTS: &[&str] = &[
    "hash += SHUFFLE(`u32`, `index`);",
    "hash += SWIZZLE(`u32`, `nibble` + `nibble`);",
    "hash += ROTATE_ROW(`u32` + item, `nibble`);",
    "hash += BALLOT(`integer` < `integer`);",
    "BARRIER(); hash += (u64)AT(`T`, LOCAL, lds, `index` % (ITEMS * 128 / `bits`)); BARRIER();",
    "BARRIER(); hash += AT(u32, LOCAL, lds, (item + `nibble`) % ITEMS * 4) * AT(u32, LOCAL, lds, item + 40); BARRIER();",
    "BARRIER(); hash += (u64)AT(`T`, GLOBAL, mine - item * 64, (item + `nibble`) % ITEMS * (512 / `bits`)); BARRIER();",
];

/// The input buffer. Many words are small, or are edge cases for integers or floats.
pub fn input() -> Vec<u8> {
    let mut scope = Scope::new(u64::MAX);
    let word = |_| {
        let any = scope.random.next_u32();
        let edge = scope.pick(&[0, 1, !0, 1 << 31, !0 >> 1, 0xffff, 0x7f80_0000, 0x80_0000]);
        scope.pick(&[any, any, any, any, any, any & 0xff, any | !0xfff, edge]).to_le_bytes()
    };
    (0..INPUT_BYTES / 4).flat_map(word).collect()
}

/// The name of the kernel with that seed.
pub fn kernel_name(seed: u64) -> String {
    format!("program_{seed}")
}

/// The source of some programs. Their kernels take the input, the output, and the input's first u32 and second u64.
pub fn source(seeds: &[u64]) -> String {
    let programs: String = seeds.iter().map(|&seed| Generator::new(seed).program()).collect();
    format!("#define ITEMS {ITEMS}u\n{}{programs}", include_str!("prelude.h"))
}

/// [`source`], with a `main` that runs it on the host.
pub fn host_source(seeds: &[u64]) -> String {
    let kernels: Vec<_> = seeds.iter().map(|&seed| kernel_name(seed)).collect();
    format!(
        "{}enum {{ GROUPS = {GROUPS}, INPUT_BYTES = {INPUT_BYTES}, OUTPUT_BYTES = {OUTPUT_BYTES} }};\n\
         static void (*kernels[])(const u8 *, u8 *, u32, u64) = {{{}}};\n{}",
        source(seeds),
        kernels.join(", "),
        include_str!("host.h")
    )
}

/// Where a statement stands.
#[derive(Clone, Copy, Default)]
struct Context {
    nesting: u32,
    divergent: bool,
    in_loop: bool,
}

struct Generator {
    seed: u64,
    scope: Scope,
    text: String,
    /// Templates of calls to the program's own functions.
    calls: Vec<(Type, String)>,
}

impl Generator {
    fn new(seed: u64) -> Generator {
        Generator { seed, scope: Scope::new(seed), text: String::new(), calls: Vec::new() }
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.scope.random.random_bool(probability)
    }

    fn line(&mut self, context: Context, template: &str, ty: Type, depth: u32) {
        let text = self.scope.fill(template, ty, depth);
        self.text += &format!("{}{text}\n", "  ".repeat(context.nesting as usize + 1));
    }

    fn declare(&mut self, text: impl Into<String>, ty: Type, uniform: bool, writable: bool) {
        self.scope.variables.push(Variable { text: text.into(), ty, uniform, writable });
    }

    fn program(mut self) -> String {
        if self.chance(0.4) {
            self.functions();
        }
        let name = kernel_name(self.seed);
        self.text += &format!(
            "\nKERNEL void {name}(GLOBAL const u8 *restrict in, GLOBAL u8 *out, u32 first, u64 second) {{\n  \
             SHARED u32x4 lds[ITEMS];\n  \
             u32 item = ITEM, group = GROUP, id = group * GROUP_SIZE + item, hash = id;\n  \
             GLOBAL u8 *mine = out + id * {ITEM_BYTES};\n  \
             LOCAL u32x4 *near = lds + item;\n  \
             u32x4 own[2] = {{*near = AT(u32x4, GLOBAL, in, id), AT(u32x4, GLOBAL, in, 255 - id)}};\n"
        );
        self.variables();
        for _ in 0..self.scope.random.random_range(7..13) {
            self.statement(Context::default());
        }
        self.results();
        self.text + "}\n"
    }

    /// Two functions of one type, to call directly or through a pointer.
    fn functions(&mut self) {
        let [result, a, b] = [(); 3].map(|()| self.scope.any_type());
        let names = ["left", "right"].map(|side| format!("{side}_{}", self.seed));
        for name in &names {
            for (parameter, ty) in [("a", a), ("b", b), ("c", "u32")] {
                self.declare(parameter, ty, true, false);
            }
            let body = self.scope.expression(result, 2);
            self.text += &format!("\nCALLED {result} {name}({a} a, {b} b, u32 c) {{ return {body}; }}\n");
            self.scope.variables.clear();
        }
        let [left, right] = names;
        self.text += &format!("static __typeof({left}) *const table_{}[] = {{{left}, {right}}};\n", self.seed);
        let table = format!("table_{}[`index` & 1]", self.seed);
        for callee in [format!("(`condition` ? {left} : {right})"), table, left, right] {
            self.calls.push((result, format!("{callee}(`{a}`, `{b}`, `u32`)")));
        }
    }

    fn variables(&mut self) {
        self.declare("first", "u32", true, false);
        self.declare("second", "u64", true, false);
        self.declare("id", "u32", false, false);
        for index in 0..7 {
            let (ty, uniform) = (self.scope.any_type(), index < 2);
            let ty = if index % 4 == 0 { self.scope.pick(&INTEGERS) } else { ty };
            let element = format!("{} + {}", if uniform { "group" } else { "id" }, self.scope.random.next_u32() % 256);
            let value = match is_float(ty) {
                false => format!("AT({ty}, GLOBAL, in, {element})"),
                true if self.chance(0.3) => format!("from_bits_{ty}(AT(`unsigned`, GLOBAL, in, {element}))"),
                true => format!("AT(i32, GLOBAL, in, {element}) * ({})0x1.1p-26", ty.replace("16", "32")),
            };
            self.line(Context::default(), &format!("{ty} v{index} = {value};"), ty, 0);
            self.declare(format!("v{index}"), ty, uniform, true);
        }
        for (space, base, bytes) in
            [("", "own", 32), ("LOCAL", "near", 16), ("GLOBAL", "mine", 32), ("GLOBAL", "in", 2048)]
        {
            if self.chance(0.5) {
                let ty = self.scope.pick(&INTEGERS);
                let element = format!("AT({ty}, {space}, {base}, `index` & {})", bytes * 8 / bits(ty) - 1);
                self.declare(element, ty, base == "in", base != "in");
            }
        }
    }

    /// Stores the hash, with what is left in private memory and LDS.
    fn results(&mut self) {
        let top = Context::default();
        self.line(top, "AT(u32, GLOBAL, mine, 8) = hash;", "u32", 0);
        self.line(top, "AT(u32x4, GLOBAL, mine, 3) = own[0] + own[1] * 3 ^ *near;", "u32", 0);
    }

    fn block(&mut self, context: Context, head: &str, depth: u32) {
        self.line(context, &format!("{head} {{"), "u32", depth);
        let was_uniform = std::mem::take(&mut self.scope.uniform);
        for _ in 0..self.scope.random.random_range(1..3) {
            self.statement(Context { nesting: context.nesting + 1, ..context });
        }
        self.scope.uniform = was_uniform;
        self.line(context, "}", "u32", 0);
    }

    fn statement(&mut self, context: Context) {
        let integer = self.scope.pick(&INTEGERS);
        match self.scope.random.random_range(0..20) {
            0..4 if context.nesting < 2 => self.control(context),
            4..6 => {
                let statement = self.scope.pick(PRIVATE_STATEMENTS);
                self.line(context, statement, integer, 0);
            }
            6..8 if !context.divergent => {
                let statement = self.scope.pick(CONVERGENT_STATEMENTS);
                self.line(context, statement, integer, 0);
            }
            8 => self.shared_atomic(context),
            9..13 if !self.calls.is_empty() => {
                let (ty, call) = self.scope.pick(&self.calls);
                self.line(context, &mix_in(&call, ty), ty, 0);
            }
            13..16 if context.in_loop && context.divergent => {
                let jump = self.scope.pick(&["break", "continue"]);
                self.line(context, &format!("if (`condition`) {jump};"), integer, 1);
                self.assignment(context);
            }
            _ => self.assignment(context),
        }
    }

    fn assignment(&mut self, context: Context) {
        let allowed = |it: &&Variable| it.writable && !(it.uniform && context.divergent);
        let targets: Vec<_> = self.scope.variables.iter().filter(allowed).cloned().collect();
        let Variable { text, ty, uniform, .. } = self.scope.pick(&targets);
        self.scope.uniform = uniform;
        let value = self.scope.expression(ty, 2);
        self.line(context, &mix_in(&format!("({text} = {value})"), ty), ty, 0);
        self.scope.uniform = false;
    }

    fn control(&mut self, context: Context) {
        self.scope.uniform = self.chance(0.3);
        let uniform = self.scope.uniform;
        // A loop that some work-items leave early must hold no barrier, so only a divergent loop may be left.
        let inner = Context { divergent: context.divergent || !uniform, ..context };
        let inner = Context { in_loop: context.in_loop && context.divergent, ..inner };
        match self.scope.random.random_range(0..7) {
            0..3 => {
                let counter = format!("i{}", context.nesting);
                let count = self.scope.fill("(`u32` & 7)", "u32", 1);
                self.declare(&counter, "u32", uniform, false);
                let head = format!("for (u32 {counter} = 0, count = {count}; {counter} < count; {counter}++)");
                self.block(Context { in_loop: true, ..inner }, &head, 0);
                self.scope.variables.pop();
            }
            3 => {
                self.line(context, "switch (`u32` & 7) {", "u32", 0);
                for label in ["case 0: case 5:", "break; case 2:", "break; default:"] {
                    self.block(Context { nesting: 2, in_loop: false, ..inner }, label, 0);
                }
                self.line(context, "}", "u32", 0);
            }
            _ => {
                self.block(inner, "if (`condition`)", 2);
                if self.chance(0.5) {
                    self.block(inner, "else", 0);
                }
            }
        }
        self.scope.uniform = false;
    }

    fn shared_atomic(&mut self, context: Context) {
        let kind = self.scope.random.random_range(0..COMMUTING_ATOMICS.len());
        let (operation, ty) = COMMUTING_ATOMICS[kind];
        // With one cell for the whole wave, the compiler combines the lanes' values itself.
        let cell = self.scope.pick(&["`index` & 3", "1"]);
        let atomic = |place| format!("__atomic_fetch_{operation}(&{place}, value, __ATOMIC_RELAXED);");
        let statement = if !context.divergent && self.chance(0.5) {
            format!("BARRIER(); {} BARRIER();", atomic(format!("AT({ty}, LOCAL, lds, {cell})")))
        } else {
            let start = (ITEMS * GROUPS) as usize * ITEM_BYTES + 32 * kind;
            atomic(format!("AT({ty}, GLOBAL, out + {start}, {cell})"))
        };
        self.line(context, &format!("{{ {ty} value = $; {statement} }}"), ty, 1);
    }
}

/// A statement that adds all the bits of a value to the hash.
fn mix_in(value: &str, ty: Type) -> String {
    let value = if is_float(ty) { format!("bits_{ty}({value})") } else { value.into() };
    format!("hash = hash * 33 + {};", if bits(ty) == 64 { format!("fold({value})") } else { value })
}
