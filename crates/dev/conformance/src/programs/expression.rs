//! Random C expressions with no side effects and no undefined behaviour.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

/// The name of a type in `prelude.h`.
pub type Type = &'static str;

/// The common types are listed more than once.
pub const INTEGERS: [Type; 12] = ["u8", "i8", "u16", "i16", "u32", "u32", "u32", "i32", "i32", "i32", "u64", "i64"];
pub const FLOATS: [Type; 4] = ["f16", "f32", "f32", "f64"];

pub fn bits(ty: Type) -> u32 {
    ty[1..].parse().expect("a type's name ends in its size")
}

pub fn is_float(ty: Type) -> bool {
    ty.starts_with('f')
}

// In a template, `$` is an operand of the result's type, and a name between backticks is explained in `Scope::hole`.

const INTEGER_FORMS: &[&str] = &[
    "(`wide`)$ + $",
    "(`wide`)$ - $",
    "(`wide`)$ * $",
    "(`wide`)$ * $ + $",
    "(`wide`)$ + $ + $",
    "$ & $",
    "$ | $",
    "$ ^ $",
    "$ ^ ~$",
    "($ & ~$) | $",
    "(`wide`)$ << (`u32` & `top`)",
    "$ >> (`u32` & `top`)",
    "((`wide`)$ << `shift`) + $",
    "((`wide`)$ << `shift`) | $",
    "$ >> `shift` & `literal`",
    "(`T`)((`wide`)$ << `shift`) >> `shift`",
    "$ / `divisor`",
    "$ % `divisor`",
    "div_`T`($, (`T`)`narrow`)",
    "rem_`T`($, $)",
    "min_`T`($, $)",
    "max_`T`($, $)",
    "min_`T`(max_`T`($, $), $)",
    "max_`T`(max_`T`($, $), $)",
    "abs_`T`($)",
    "distance_`T`($, $)",
    "blend_`T`($, $, $)",
    "add_sat_`T`($, $)",
    "sub_sat_`T`($, $)",
    "add_carry_`T`($, $)",
    "sub_borrow_`T`($, $)",
    "mul_checked_`T`($, $)",
    "funnel_`T`($, $, `u32`)",
    "funnel_`T`($, $, `shift`)",
    "__builtin_popcountg((`unsigned`)$) + (`wide`)$",
    "__builtin_clzg((`unsigned`)$, `bits` < 32 ? `bits` : -1)",
    "__builtin_ctzg((`unsigned`)$, -1)",
    "__builtin_bitreverse`bits`($)",
    "`condition` ? $ : $",
    "(`wide`)$ + `condition`",
    "`integer`",
    "`integer`",
    "`from_float`",
    "`from_float`",
];

const WORD_FORMS: &[&str] = &[
    "(u64)`u32` * `u32` >> 32",
    "(i64)`i32` * `i32` >> 32",
    "(`u32` & 0xffffff) * (`u32` & 0xffffff) + $",
    "(u32)(`i32` >> 8) * (`i32` >> 8)",
    "__builtin_bswap32($)",
    "($ & 0xff00ff00) | ($ >> 8 & 0xff00ff)",
    "`u16` | (u32)`u16` << 16",
    "bits_f32(`f32`)",
    "CAST(u16x2, u32, U16X2($) * U16X2($) + U16X2($).yx)",
    "CAST(u16x2, u32, (U16X2($) - U16X2($)) << (U16X2($) & 15))",
    "CAST(i16x2, u32, __builtin_elementwise_max(I16X2($), I16X2($).yy) >> (I16X2($) & 15))",
    "CAST(i16x2, u32, __builtin_elementwise_add_sat(I16X2($), I16X2($)))",
    "CAST(u16x2, u32, __builtin_elementwise_min(U16X2($), U16X2($)))",
    "join_f16((f16x2){`f16`, `f16`} * (f16x2){`f16`, `f16`})",
    "join_f16((f16x2){`f16`, `f16`} - (f16x2){`f16`, `f16`}.yx)",
];

const LONG_FORMS: &[&str] = &[
    "(u64)`u32` * `u32` + $",
    "(u64)((i64)`i32` * `i32`) + $",
    "(unsigned __int128)`u64` * `u64` >> 64",
    "((unsigned __int128)`u64` << 64 | `u64`) + (unsigned __int128)`i64` >> 37",
    "`u32` | (u64)`u32` << 32",
    "__builtin_bswap64($)",
    "bits_f64(`f64`)",
    "join_f32((f32x2){`f32`, `f32`} * (f32x2){`f32`, `f32`} + (f32x2){`f32`, 2})",
];

const FLOAT_FORMS: &[&str] = &[
    "$ + $",
    "$ - $",
    "$ * $",
    "$ * -$",
    "$ / $",
    "__builtin_elementwise_abs($) + $",
    "fma_`T`($, $, $)",
    "fma_`T`($, `literal`, -$)",
    "fma_`T`((`T`)`f16`, (`T`)`f16`, $)",
    "__builtin_elementwise_sqrt(__builtin_elementwise_abs($))",
    "__builtin_elementwise_floor($)",
    "__builtin_elementwise_ceil($)",
    "__builtin_elementwise_trunc($)",
    "__builtin_elementwise_rint($)",
    "__builtin_elementwise_round($)",
    "__builtin_elementwise_copysign($, (`T`)`i8`)",
    "min_`T`($, $)",
    "max_`T`($, $)",
    "max_`T`(min_`T`($, 1), 0)",
    "ldexp_`T`($, `i8` >> 2)",
    "split_`T`($)",
    "from_bits_`T`(`unsigned_value`)",
    "`condition` ? $ : $",
    "`float`",
    "`float`",
    "`integer`",
    "(`T`)`narrow` * `literal`",
];

const CONDITIONS: &[&str] = &[
    "$ < $",
    "$ <= $",
    "$ > $",
    "!($ >= $)",
    "($ < $) == ($ > $)",
    "($ < $ && `condition`)",
    "($ == $ || `condition`)",
    "($ != $) & `condition`",
    "(`integer` & 3) != 1",
    "`integer` >> 2 & 1",
    "__builtin_isfpclass(`float`, `classes`)",
    "__builtin_islessgreater(`f32`, `f32`)",
];

/// Something that an expression can read.
#[derive(Clone)]
pub struct Variable {
    /// A template; an array's element has a hole for its index.
    pub text: String,
    pub ty: Type,
    /// Whether it is the same for a whole workgroup, so that the compiler keeps it in scalar registers.
    pub uniform: bool,
    pub writable: bool,
}

/// The random state, and what is in scope.
pub struct Scope {
    pub random: SmallRng,
    pub variables: Vec<Variable>,
    /// While set, expressions read only uniform variables.
    pub uniform: bool,
}

impl Scope {
    pub fn new(seed: u64) -> Scope {
        Scope { random: SmallRng::seed_from_u64(seed), variables: Vec::new(), uniform: false }
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).expect("there is a choice").clone()
    }

    pub fn any_type(&mut self) -> Type {
        if self.random.random_bool(0.35) { self.pick(&FLOATS) } else { self.pick(&INTEGERS) }
    }

    /// An expression of exactly that type, nested at most `depth` deep.
    pub fn expression(&mut self, ty: Type, depth: u32) -> String {
        if depth == 0 {
            return self.leaf(ty);
        }
        let forms = match bits(ty) {
            _ if is_float(ty) => FLOAT_FORMS,
            32 if self.random.random_bool(0.25) => WORD_FORMS,
            64 if self.random.random_bool(0.25) => LONG_FORMS,
            _ => INTEGER_FORMS,
        };
        let form = self.pick(forms);
        format!("({ty})({})", self.fill(form, ty, depth - 1))
    }

    /// Fills the holes of a template for type `ty`, with operands nested at most `depth` deep.
    pub fn fill(&mut self, template: &str, ty: Type, depth: u32) -> String {
        let template = template.replace('$', "`operand`");
        let part = |(index, part)| if index % 2 == 0 { String::from(part) } else { self.hole(part, ty, depth) };
        template.split('`').enumerate().map(part).collect()
    }

    fn hole(&mut self, name: &str, ty: Type, depth: u32) -> String {
        let unsigned = ["u8", "u16", "u32", "u64"][bits(ty).ilog2() as usize - 3];
        let operand_type = match name {
            "T" => return ty.into(),
            "unsigned" => return unsigned.into(),
            // Arithmetic in this type neither overflows nor is promoted to `int`.
            "wide" => return if bits(ty) == 64 { "u64" } else { "u32" }.into(),
            "bits" => return bits(ty).to_string(),
            "top" => return (bits(ty) - 1).to_string(),
            "shift" => return self.random.random_range(1..bits(ty)).to_string(),
            "divisor" => return self.random.random_range(2..1u64 << (bits(ty) - 1).min(20)).to_string(),
            "classes" => return (self.random.random_range(1..256) << 2 | self.pick(&[0, 3])).to_string(),
            "nibble" => return self.random.random_range(1..16).to_string(),
            "literal" => return self.literal(ty),
            "index" => return self.index(),
            "condition" => {
                let (form, ty) = (self.pick(CONDITIONS), self.any_type());
                return format!("({})", self.fill(form, ty, depth.saturating_sub(1)));
            }
            "from_float" => {
                let (from, signed) = (self.pick(&FLOATS), ty.starts_with('i'));
                let guard = if signed { "to_signed" } else { "to_unsigned" };
                let limit = bits(ty) - u32::from(signed);
                return format!("{guard}_{from}({}, 0x1p{limit}f)", self.expression(from, depth));
            }
            "operand" => ty,
            "unsigned_value" => unsigned,
            "integer" => self.pick(&INTEGERS),
            "narrow" => self.pick(&INTEGERS[..4]),
            "float" => self.pick(&FLOATS),
            _ => INTEGERS.into_iter().chain(FLOATS).find(|&ty| ty == name).expect("templates name known holes"),
        };
        let depth = self.random.random_range(0..=depth);
        self.expression(operand_type, depth)
    }

    /// An unsigned value that reads no array, so that indices don't nest.
    fn index(&mut self) -> String {
        let variable = self.readable(|variable| !is_float(variable.ty) && !variable.text.contains('`'));
        format!("(u32){}", variable.map_or("1".into(), |variable| variable.text))
    }

    fn readable(&mut self, suits: impl Fn(&Variable) -> bool) -> Option<Variable> {
        let usable: Vec<_> = self.variables.iter().filter(|it| suits(it) && (it.uniform || !self.uniform)).collect();
        usable.choose(&mut self.random).map(|&variable| variable.clone())
    }

    fn leaf(&mut self, ty: Type) -> String {
        let alike = |it: &Variable| is_float(it.ty) == is_float(ty) && bits(it.ty) == bits(ty);
        let variable = match self.random.random_range(0..10) {
            0 => return self.literal(ty),
            1..6 => self.readable(alike),
            _ => None,
        };
        let variable = variable.or_else(|| self.readable(|it| is_float(ty) || !is_float(it.ty)));
        let Variable { text, ty: from, .. } = variable.expect("every scope has a uniform integer");
        let text = self.fill(&text, from, 0);
        // A wide integer would be infinite as an f16, and would swamp other floats.
        if is_float(ty) && !is_float(from) { format!("({ty})(i16){text}") } else { format!("({ty}){text}") }
    }

    fn literal(&mut self, ty: Type) -> String {
        if is_float(ty) {
            let edges = ["0.0", "-0.0", "0.5", "1.0", "-2.0", "4.0", "0x1p-20", "0x1p-130", "__builtin_inf()"];
            let other = format!("{:e}", self.random.random_range(-3.0..3.0f64));
            return format!("({ty})({})", if self.random.random_bool(0.4) { self.pick(&edges) } else { &other });
        }
        let top = 1u64 << (bits(ty) - 1);
        let any: u64 = self.random.random();
        let (small, low) = ((any % 81).wrapping_sub(16), any as u32);
        let value = self.pick(&[top, top - 1, u64::MAX, small, small, any, low.into(), low as i32 as u64]);
        format!("({ty}){value:#x}u")
    }
}
