//! The build script's checks on the tables.

use crate::{lookup, parse};

fn build(text: &str) -> Result<(), String> {
    let mut rows = vec![parse::Row::dual()];
    rows.extend(parse::rows("t.txt", text)?);
    lookup::build(&rows).map(|_| ())
}

#[test]
fn overlapping_rows_are_refused() {
    let rows = |flags: [&str; 2]| {
        format!("[sopp]\na | - - - - - - 1 - - - - - | | {}\nb | - - - - - - 1 - - - - - | | {}", flags[0], flags[1])
    };
    assert_eq!(build(&rows(["", ""])).unwrap_err(), "t.txt:3 overlaps t.txt:2 on gfx1010");
    assert_eq!(build(&rows(["", "except=gfx1010"])).unwrap_err(), "t.txt:3 overlaps t.txt:2 on gfx1011");
    assert_eq!(build(&rows(["wave32", "wave64"])), Ok(()));
}

#[test]
fn a_long_form_overlaps_a_vop3_row() {
    let text = "[vop2]\na | 1 - - - - - - - - - - - | | e64\n[vop3]\nb | 101 - - - - - - - - - - - | |";
    assert_eq!(build(text).unwrap_err(), "t.txt:4 overlaps t.txt:2 on gfx900");
}

#[test]
fn a_malformed_row_is_named() {
    assert_eq!(build("[sopp]\na | 1 | |").unwrap_err(), "t.txt:2: expected one opcode for each family");
}
