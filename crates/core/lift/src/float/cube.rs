//! Cube-map coordinates of a direction (x, y, z).

use super::arithmetic::Operation;
use crate::term::Real;

pub(super) fn operation(stem: &str) -> Option<Operation> {
    Some(match stem {
        "cubeid" => |alu| by_face(alu.inputs(), |[x, ..]| [0.0, 1.0, 2.0, 3.0, 4.0, 5.0].map(|face| x.constant(face))),
        "cubesc" => |alu| by_face(alu.inputs(), |[x, _, z]| [-z, z, x, x, x, -x]) * 1.0,
        "cubetc" => |alu| by_face(alu.inputs(), |[_, y, z]| [-y, -y, z, -z, -y, -y]) * 1.0,
        "cubema" => |alu| by_face(alu.inputs(), |[x, y, z]| [x, x, y, y, z, z]) * 2.0,
        _ => return None,
    })
}

/// The value for the face that the direction points at, of +x, -x, +y, -y, +z and -z. Ties go to the later axis.
fn by_face<'a>(direction: [Real<'a>; 3], values: fn([Real<'a>; 3]) -> [Real<'a>; 6]) -> Real<'a> {
    let values = values(direction);
    let along = |axis: usize| values[2 * axis].unless(direction[axis].lt(0.0), values[2 * axis + 1]);
    let [x, y, z] = direction.map(Real::abs);
    along(0).unless(y.ge(x), along(1)).unless(z.ge(x) & z.ge(y), along(2))
}
