//! Block scales.

use wavetank_ir::matrix::{Array, Element, Matrix};
use wavetank_ir::{Reg, Value};
use wavetank_isa::{Operand, Role, Value as Where};

use super::name::{Signature, Unit};
use super::{illegal, mfma, wmma};
use crate::context::Context;

/// A scale of 1 in E8M0.
const UNIT_SCALE: u32 = 0x7f;

/// Gives `matrix` its scales. A product reads only vector registers, so a scalar scale is copied to some that it
/// doesn't use; the answer is what to put back in them afterwards.
pub(super) fn attach(
    c: &mut Context,
    product: &Signature,
    run: usize,
    matrix: &mut Matrix,
) -> Option<Vec<(Reg, Value)>> {
    let (controls, mut uniform) = (c.modifiers().matrix, vec![]);
    for (side, factor) in [&mut matrix.a, &mut matrix.b].into_iter().enumerate() {
        let operand = c.operand([Role::Scale0, Role::Scale1][side]);
        let (breadth, select) = (product.breadth(side), usize::from(controls.scale_select[side]));
        let layout = match product.unit {
            Unit::Mfma => mfma::scale_layout(breadth, select),
            Unit::Wmma => wmma::scale_layout(breadth, product.depth / run, select),
        };
        let formats = [Element::E8M0, Element::E5M3, Element::E4M3];
        let Some(&element) = formats.get(usize::from(controls.scale_format[side])) else {
            return illegal(c, "it names a scale format that doesn't exist");
        };
        match c.vector_number(&operand) {
            Some(register) => factor.scale = Some(Array { register, element, layout }),
            None => {
                let word = uniform_word(c, &operand);
                if element != Element::E8M0 || c.as_constant(word) != Some(repeated(UNIT_SCALE).into()) {
                    uniform.push((side, word, Array { register: 0, element, layout }));
                }
            }
        }
    }

    let mut borrowed = vec![];
    for (side, word, mut array) in uniform {
        while matrix.reads().chain(matrix.writes()).any(|used| array.registers().contains(&used)) {
            array.register += 2;
        }
        for reg in array.registers().map(Reg::Vector) {
            borrowed.push((reg, c.read(reg)));
            c.write(reg, word);
        }
        [&mut matrix.a, &mut matrix.b][side].scale = Some(array);
    }
    Some(borrowed)
}

/// What each word of a vector operand would hold to mean the same as a scalar or constant one. Only gfx1250 has those.
fn uniform_word(c: &mut Context, operand: &Operand) -> Value {
    if operand.value == Where::InlineInt(0) {
        return c.u32(repeated(UNIT_SCALE));
    }
    let word = c.operand_word(operand, 0);
    let byte = c.and(word, 0xff);
    c.mul(byte, u64::from(repeated(1)))
}

const fn repeated(byte: u32) -> u32 {
    byte * 0x0101_0101
}
