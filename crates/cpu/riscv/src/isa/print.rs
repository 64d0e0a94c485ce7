//! An instruction's text, as `llvm-objdump` has it.

use super::{Instruction, ROWS, alias, csr_name, find};

const UNKNOWN: &str = "<unknown>";
const INTEGERS: &str =
    "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6";
const FLOATS: &str = "ft0 ft1 ft2 ft3 ft4 ft5 ft6 ft7 fs0 fs1 fa0 fa1 fa2 fa3 fa4 fa5 fa6 fa7 \
                      fs2 fs3 fs4 fs5 fs6 fs7 fs8 fs9 fs10 fs11 ft8 ft9 ft10 ft11";

/// The instruction in the low bits of `word`, with a tab after its name.
pub fn text(word: u32, address: u64) -> String {
    let Some((row, it)) = find(word) else { return UNKNOWN.into() };
    let base = ROWS.iter().find(|base| base.op == it.op).unwrap_or(row);
    let is_base = row.syntax == base.syntax || row.syntax.1 == "-";
    let (name, operands) = if is_base { alias(it).unwrap_or(base.syntax) } else { row.syntax };
    let wide = usize::from(it.wide);
    let mut text = name.replace("{sd}", ["s", "d"][wide]).replace("{wd}", ["w", "d"][wide]);
    let operands = operands.strip_prefix("order ").map_or(operands, |rest| {
        text += ["", ".rl", ".aq", ".aqrl"][it.imm as usize];
        rest
    });
    if !operands.is_empty() {
        text.push('\t');
    }
    for piece in operands.split_inclusive([',', ' ', '(', ')']) {
        let (name, punctuation) = piece.split_at(piece.trim_end_matches([',', ' ', '(', ')']).len());
        match name {
            "" => {}
            // A rounding mode shows only if it isn't the usual one.
            "rm" | "exact" => {
                text.pop();
                if it.rm != if name == "rm" { 7 } else { 0 } {
                    text += &format!(", {}", nth("rne rtz rdn rup rmm - - dyn", it.rm));
                }
            }
            _ => text += &operand(name, it, address),
        }
        text += punctuation;
    }
    text
}

fn operand(name: &str, it: Instruction, address: u64) -> String {
    let accesses = |bits: i32| match bits & 15 {
        0 => "0".into(),
        _ => "iorw".char_indices().filter(|(index, _)| bits & 8 >> index != 0).map(|(_, kind)| kind).collect(),
    };
    match name {
        "rd" => nth(INTEGERS, it.rd),
        "rs1" => nth(INTEGERS, it.rs1),
        "rs2" => nth(INTEGERS, it.rs2),
        "fd" => nth(FLOATS, it.rd),
        "fs1" => nth(FLOATS, it.rs1),
        "fs2" => nth(FLOATS, it.rs2),
        "fs3" => nth(FLOATS, it.rs3),
        "number" => format!("{:#x}", it.rs1),
        "imm" => format!("{}{:#x}", if it.imm < 0 { "-" } else { "" }, it.imm.unsigned_abs()),
        "upper" => format!("{:#x}", it.imm as u32 >> 12),
        "target" => format!("{:#x}", address.wrapping_add_signed(it.imm.into())),
        "csr" => csr_name(it.imm).map_or_else(|| format!("{:#x}", it.imm), String::from),
        "before" => accesses(it.imm >> 4),
        "after" => accesses(it.imm),
        _ => unreachable!("the table has the unknown operand `{name}`"),
    }
}

fn nth(names: &str, index: u8) -> String {
    names.split(' ').nth(index.into()).unwrap_or_default().into()
}
