//! A row worked out for one run: the bits to put in, and what must come out.

use anyhow::{Context, Result, ensure};
use wavetank_ir::scalar;

use super::expression::{Names, Number};
use super::parse::{Cell, Row};
use super::place::Extent;
use super::state::{Area, Slot};
use super::value::{Format, Wanted};

/// Round to nearest, keep denormals, DX10_CLAMP and IEEE.
const FIRST_MODE: u64 = 0x3f0;
/// The bits of MODE that gfx12 lacks.
const LEGACY_MODE: u64 = 0x300;

pub struct Trial {
    /// In order, so that a later one overrides.
    pub inputs: Vec<(Slot, u64)>,
    pub outputs: Vec<(Slot, Wanted)>,
}

impl Trial {
    /// The trial in which lane `n` has the values of row `n`, repeating. EXEC is `exec` unless the rows set it.
    pub fn new(rows: &[&Row], names: Names, exec: u64) -> Result<Trial> {
        let mode = |bits: u64| if names.generation == 12 { bits & !LEGACY_MODE } else { bits };
        let scalar = |number: u16, bits| {
            Slot::new(Area::Scalars, usize::from(number) * 32, bits, 0, 1).context("no such scalar")
        };
        let exec_slot = scalar(scalar::EXEC, names.lanes)?;
        // SCC starts either way, since an instruction that must keep it could also set it or clear it.
        let scc = (rows[0].line as u64 + u64::from(names.generation)) % 2;
        let mut inputs =
            vec![(exec_slot, exec), (scalar(scalar::SCC, 32)?, scc), (Slot::word(Area::Mode, 0, 1), mode(FIRST_MODE))];
        for_each_element(rows, |row| &row.inputs, names, &mut |cell, _, slot, format, number, _| {
            if !matches!(number, Number::Any | Number::Same) {
                let bits = format.encode(number)?;
                inputs.push((slot, if cell.place.area == Area::Mode { mode(bits) } else { bits }));
            }
            Ok(())
        })?;

        let mut trial = Trial { inputs, outputs: Vec::new() };
        let exec = exec_slot.read(&trial.initial(Area::Scalars, 0));

        for_each_element(rows, |row| &row.outputs, names, &mut |cell, lane, slot, format, number, ulps| {
            let place = &cell.place;
            let inactive = place.has_lanes() && !place.all_lanes && exec >> lane & 1 == 0;
            let wanted = match Wanted::new(number, format, ulps)? {
                Wanted::Anything if place.extent == Extent::MaskBits => Wanted::Anything,
                _ if inactive && place.extent == Extent::MaskBits => Wanted::Bits(0),
                _ if inactive => Wanted::Unchanged,
                Wanted::Bits(bits) if place.area == Area::Mode => Wanted::Bits(mode(bits)),
                wanted => wanted,
            };
            trial.outputs.push((slot, wanted));
            Ok(())
        })?;
        for_each_element(&rows[..1], |row| &row.ignored, names, &mut |_, _, slot, _, _, _| {
            trial.outputs.push((slot, Wanted::Anything));
            Ok(())
        })?;
        Ok(trial)
    }

    /// An area with its inputs put in, and `filler` in its other bytes.
    pub fn initial(&self, area: Area, filler: u8) -> Vec<u8> {
        let mut bytes = vec![filler; area.bytes()];
        for &(slot, bits) in self.inputs.iter().filter(|(slot, _)| slot.area == area) {
            slot.write(&mut bytes, bits);
        }
        bytes
    }
}

/// Takes a cell, a lane, and one element: its slot, format, value and tolerance.
type Visitor<'a> = dyn FnMut(&Cell, usize, Slot, Format, Number, Option<u64>) -> Result<()> + 'a;

/// The rows must have the same places.
fn for_each_element(rows: &[&Row], cells: fn(&Row) -> &Vec<Cell>, names: Names, visit: &mut Visitor) -> Result<()> {
    for (column, first) in cells(rows[0]).iter().enumerate() {
        for lane in 0..if first.place.has_lanes() { names.lanes } else { 1 } {
            let cell = &cells(rows[lane % rows.len()])[column];
            visit_cell(cell, Names { lane, ..names }, visit).with_context(|| format!("in `{}`", cell.place.text))?;
        }
    }
    Ok(())
}

fn visit_cell(cell: &Cell, names: Names, visit: &mut Visitor) -> Result<()> {
    let (place, Names { lane, lanes, .. }) = (&cell.place, names);
    let (mut start, size) = match place.extent {
        Extent::Bits(bits) => (place.start, Some(bits)),
        Extent::Mask => (place.start, Some(lanes)),
        Extent::MaskBits => (place.start + lane, Some(1)),
        Extent::Open => (place.start, None),
    };
    let end = size.map(|size| start + size);
    let is_lone = cell.elements.len() == 1 && place.count.is_none();
    let format = place.format.unwrap_or(Format::of_size(size.filter(|&size| is_lone && size <= 64).unwrap_or(32)));
    let mut put = |start: usize, format: Format, number, ulps| {
        let slot = Slot::new(place.area, start, format.bits, lane, lanes).context("the place runs past the end")?;
        visit(cell, lane, slot, format, number, ulps)
    };
    let count = place.count.as_ref().map(|count| count.evaluate(&names)?.integer()).transpose()?;
    let mut last = Number::Any;
    for index in 0..count.unwrap_or(1) {
        for (expression, ulps) in &cell.elements {
            ensure!(end.is_none_or(|end| start + format.bits <= end), "the cell has more elements than fit");
            last = expression.evaluate(&Names { element: count.map(|_| index as usize), ..names })?;
            put(start, format, last, *ulps)?;
            start += format.bits;
        }
    }
    let rest = if is_lone && matches!(last, Number::Any | Number::Same) { last } else { Number::Integer(0) };
    while let Some(end) = end.filter(|&end| start < end) {
        let bits = (end - start).min(32);
        put(start, Format::of_size(bits), rest, None)?;
        start += bits;
    }
    Ok(())
}
