//! `set_vector`, `get_matrix` and their kin.

use wavetank_hip_client::{Direction, Stream};

use crate::arguments::Arguments;
use crate::host;
use crate::operands::Array;
use crate::status::{Result, Status};

pub fn copy_vector(call: &Arguments) -> Result<()> {
    copy(call, 1, call.int("n"), call.array("x"), call.array("y"))
}

pub fn copy_matrix(call: &Arguments) -> Result<()> {
    copy(call, call.int("rows"), call.int("cols"), call.array("a"), call.array("b"))
}

fn copy(call: &Arguments, rows: i64, columns: i64, from: Array, to: Array) -> Result<()> {
    if rows == 0 || columns == 0 {
        return Ok(());
    }
    let size = call.int("elem_size");
    Status::InvalidSize.when(rows < 0 || columns < 0 || from.step < rows || to.step < rows || size <= 0)?;
    Status::InvalidPointer.when(from.is_null() || to.is_null())?;
    let bytes = |elements: i64| elements.checked_mul(size).map(|bytes| bytes as usize).ok_or(Status::InvalidSize);
    let stream = if call.has("stream") { host::stream(call.address("stream")) } else { Stream::DEFAULT };
    let direction = if call.name().starts_with("rocblas_set_") { Direction::ToDevice } else { Direction::ToHost };
    if columns == 1 || from.step == rows && to.step == rows {
        let elements = rows.checked_mul(columns).ok_or(Status::InvalidSize)?;
        stream.copy(to.address, from.address, bytes(elements)?, direction)?;
    } else {
        let (to, from) = ((to.address, bytes(to.step)?), (from.address, bytes(from.step)?));
        stream.copy_rows(to, from, bytes(rows)?, columns as usize, direction)?;
    }
    if !call.has("stream") {
        stream.synchronize()?;
    }
    Ok(())
}
