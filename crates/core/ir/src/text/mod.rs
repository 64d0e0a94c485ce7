//! The text form, for people and for the tests of passes. [`parse`] reads what a [`Block`](crate::Block) displays.
//!
//! ```text
//! block 0x100/0x3f0 4 8              its address and state, then the size of each instruction
//!   %0: Lane B32 = Read v0
//!   %1: Lane B32 = Add %0 0x4 @1     from instruction 1; a constant is `true`, a word, or a `B64` such as `0x4L`
//!   Lane Write v1 %1 @1
//!   Jump 0x10c                       a location with no state has the block's
//! ```
//!
//! A variant of an enum is its name and then its fields. A line that starts with `#` is a comment.

mod parse;
mod print;

use parse::Parser;
pub use parse::{Symbols, parse};
use print::Printer;

use crate::*;

/// Something that is written as a run of words.
trait Syntax: Sized {
    fn print(&self, printer: &mut Printer);
    fn parse(parser: &mut Parser) -> Result<Self, String>;
}

/// A routine's or a service's name as one word.
fn as_word(name: &str) -> String {
    name.replace(' ', "_")
}

macro_rules! enums {
    ($($name:ident: $($variant:ident $(($($item:ident),*))? $({ $($field:ident),* })?),*;)*) => {$(
        impl Syntax for $name {
            fn print(&self, printer: &mut Printer) {
                match self {$(
                    Self::$variant $(($($item),*))? $({ $($field),* })? => {
                        printer.word(stringify!($variant));
                        $($($item.print(printer);)*)? $($($field.print(printer);)*)?
                    }
                )*}
            }

            fn parse(parser: &mut Parser) -> Result<Self, String> {
                match parser.word()? {
                    $(stringify!($variant) => {
                        $($(let $item = parser.read()?;)*)? $($(let $field = parser.read()?;)*)?
                        Ok(Self::$variant $(($($item),*))? $({ $($field),* })?)
                    })*
                    other => Err(format!("`{other}` is no {}", stringify!($name))),
                }
            }
        }
    )*};
}

enums! {
    Op: Const(bits), LaneId, Add, Sub, Mul, MulHigh(sign), Min(sign), Max(sign), And, Or, Xor, Not, Shl, Shr(sign),
        PopCount, LeadingZeros, TrailingZeros, BitReverse, Equal, Less(sign), Select, Pack, Low, High, FloatNeg,
        FloatAbs, Float(op, mode), Routine(routine), Intrinsic(intrinsic), Ballot, Mask, ReadLane, Shuffle, Scatter,
        Read(reg), Write(reg), ReadIndexed(file), WriteIndexed(file), Load(access), Store(access),
        Atomic(access, atomic), Words, Word(word), Fence, Matrix(number), Probe(number), Clock, Guard,
        Readable(bytes), Writable(bytes), Skipped, Table(number), Permute, DotBytes(first, second), DotHalves;
    FloatOp: Add, Mul, Div, Sqrt, Fma, FmaScaled, Min, Max, Round(rounding), Compare(relations), IntToSingle(sign),
        IntToDouble(sign), ToInt(sign), SingleToDouble, DoubleToSingle, HalfToSingle, SingleToHalf;
    Atomic: Add, And, Or, Xor, Swap, Min(sign), Max(sign), CompareSwap, FloatAdd(mode), Routine(routine);
    Exit: Jump(next), Branch { condition, taken, not_taken }, Indirect { pc, state }, Yield { event, operand, next },
        Service { service, immediate, next }, End, Stop(reason);
    Event: Barrier, BarrierSignal, BarrierWait, BarrierInit, BarrierJoin, BarrierLeave, BarrierState, Turn, Sleep,
        Interrupt, Gws(operation), Trap, Break;
    Gws: Init, Barrier, Release, ReleaseMany, ReleaseAll, Acquire;
    Stop: Illegal(what), Unsupported(what);
    Type: Unit, Bool, B32, B64, Words(count);
    Shape: Wave, Lane;
    Sign: Unsigned, Signed;
    Rounding: NearestEven, Up, Down, Zero;
    File: Scalar, Vector;
    Space: Global, Lds, Scratch;
    Scope: Wave, Workgroup, ShaderEngine, Device, System;
    Ordering: Plain, Streaming, Relaxed;
}

/// Implements [`Syntax`] from a closure that prints and one that parses.
macro_rules! syntax {
    ($($type:ty),*: |$this:ident, $printer:ident| $print:expr, |$parser:ident| $parse:expr) => {$(
        impl Syntax for $type {
            fn print(&self, $printer: &mut Printer) {
                let $this = self;
                $print
            }

            fn parse($parser: &mut Parser) -> Result<Self, String> {
                $parse
            }
        }
    )*};
}

syntax!(u8, u32, i32: |number, out| out.word(number), |text| parse::number(text.word()?));
syntax!(u64: |bits, out| out.word(format_args!("{bits:#x}")), |text| parse::number(text.word()?));
syntax!(String: |words, out| out.word(words), |text| Ok(text.rest()));
syntax!(Reg: |reg, out| out.word(reg), |text| text.register());
syntax!(Value: |value, out| out.value(*value), |text| text.value());
syntax!(Location: |location, out| out.location(*location), |text| text.location());
syntax!(&'static Routine: |it, out| out.word(as_word(it.name)), |text| text.find(text.symbols.routines, |it| it.name));
syntax!(&'static Intrinsic: |it, out| out.word(it.name), |text| text.find(text.symbols.intrinsics, |it| it.name));
syntax!(&'static Service: |it, out| out.word(as_word(it.name)), |text| text.find(text.symbols.services, |it| it.name));

impl Syntax for Access {
    fn print(&self, printer: &mut Printer) {
        self.space.print(printer);
        printer.word(format_args!("{} {:+}", self.bytes, self.displacement));
        printer.unless_default(self.scope);
        printer.unless_default(self.ordering);
    }

    fn parse(parser: &mut Parser) -> Result<Access, String> {
        let (space, bytes, displacement) = (parser.read()?, parser.read()?, parser.read()?);
        Ok(Access { space, bytes, displacement, scope: parser.or_default(), ordering: parser.or_default() })
    }
}

impl Syntax for FloatMode {
    fn print(&self, printer: &mut Printer) {
        printer.unless_default(self.rounding);
        for (is_set, flag) in [(self.flush_inputs, "flush_inputs"), (self.flush_results, "flush_results")] {
            if is_set {
                printer.word(flag);
            }
        }
    }

    fn parse(parser: &mut Parser) -> Result<FloatMode, String> {
        let rounding = parser.or_default();
        Ok(FloatMode {
            rounding,
            flush_inputs: parser.take("flush_inputs"),
            flush_results: parser.take("flush_results"),
        })
    }
}
