//! Cases as whole kernels, which load their registers from a buffer and store them back. Translation needs that.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use wavetank_ir::{FIRST_ACCUMULATOR, scalar};

use super::expression::Names;
use super::spelling::Speller;
use super::state::{Area, Slot, special_name};
use super::trial::Trial;
use super::{Program, parse, sources};
use crate::Setting;
use crate::assemble::assemble;
use crate::workload::{Argument, Suite, Workload};

/// The wrapper's own registers start here.
const FIRST_OWN_SCALAR: u16 = 88;
const FIRST_OWN_VECTOR: u16 = 250;
/// The buffer holds the scalar registers, and from here the vector ones.
const VECTORS_START: usize = 1024;
const MOST_ROWS: usize = 6;

/// `count` of the programs that contain `pattern` and touch only registers, chosen at random, each with some rows.
pub fn as_kernels(setting: Setting, part: &str, pattern: &str, count: usize) -> Result<Suite> {
    let sources = sources(part)?;
    let files = sources.iter().map(|source| parse::parse(&source.name, &source.text)).collect::<Result<Vec<_>>>()?;
    let mut programs: Vec<Program> = files.iter().flatten().flat_map(|case| Program::all_of("", case)).collect();
    programs.retain(|program| program.case.grid.is_none() && program.text().contains(pattern));
    programs.shuffle(&mut SmallRng::seed_from_u64(0));

    let (speller, names) = (Speller::new(setting), Names::of(setting));
    let usable = |program: &Program| {
        let rows = program.rows_on(setting).filter(|row| row.fault.is_none() && !row.outputs.is_empty());
        let mut trials: Vec<Trial> =
            rows.filter_map(|row| Trial::new(&[row], names, u64::MAX).ok()).filter(fits_wrapper).collect();
        let first_mode = mode_of(trials.first()?);
        trials.retain(|trial| mode_of(trial) == first_mode);
        trials.truncate(MOST_ROWS);
        Some((speller.spell(&program.lines)?, trials))
    };
    let chosen: Vec<(String, Vec<Trial>)> = programs.iter().filter_map(usable).take(count).collect();
    let assembled = assemble(setting, &Vec::from_iter(chosen.iter().map(|(text, _)| text.as_str())))?;

    let (mut text, mut launches) = (format!(".amdgcn_target \"amdgcn-amd-amdhsa--{}\"\n", setting.target()), vec![]);
    for (number, ((lines, trials), bytes)) in chosen.into_iter().zip(assembled).enumerate() {
        let (name, Ok(bytes)) = (format!("case_{number}"), bytes) else { continue };
        text += &kernel(setting, &name, &bytes, &trials);
        launches.extend(trials.into_iter().map(|trial| workload(setting, &name, lines.replace('\n', "; "), trial)));
    }
    Ok(Suite { object: wavetank_object::assemble(&text)?, launches })
}

fn mode_of(trial: &Trial) -> u32 {
    bytemuck::pod_read_unaligned(&trial.initial(Area::Mode, 0))
}

fn fits_wrapper(trial: &Trial) -> bool {
    const IN_DESCRIPTOR: u32 = 0x0080_03ff;
    let fits = |slot: Slot| {
        slot.registers().all(|number| match slot.area {
            Area::Scalars => number < FIRST_OWN_SCALAR || special_name(number).is_some(),
            Area::Vectors => number % FIRST_ACCUMULATOR < FIRST_OWN_VECTOR && number < 2 * FIRST_ACCUMULATOR,
            _ => false,
        })
    };
    mode_of(trial) & !IN_DESCRIPTOR == 0
        && trial.inputs.iter().all(|&(slot, _)| slot.area == Area::Mode || fits(slot))
        && trial.outputs.iter().all(|&(slot, _)| fits(slot))
}

/// It has no waits, which only hardware would need.
fn kernel(setting: Setting, name: &str, code: &[u8], trials: &[Trial]) -> String {
    let outputs = || trials.iter().flat_map(|trial| trial.outputs.iter().map(|it| it.0));
    let all = || trials.iter().flat_map(|trial| trial.inputs.iter().map(|it| it.0)).chain(outputs());
    let numbers = |slots: &mut dyn Iterator<Item = Slot>, area| -> BTreeSet<u16> {
        slots.filter(|slot| slot.area == area).flat_map(Slot::registers).collect()
    };
    let (lanes, has_accumulators) = (setting.lanes(), setting.target().has_agprs());
    let row = |number: u16| format!("v_or_b32 v251, {}, v250", VECTORS_START + usize::from(number) * lanes * 4);
    let is_reachable = |number: &u16| *number < FIRST_ACCUMULATOR || has_accumulators;

    let mut text = format!(".text\n.globl {name}\n.p2align 8\n.type {name}, @function\n{name}:\n");
    text += "s_load_dwordx2 s[96:97], s[0:1], 0\nv_lshlrev_b32 v250, 2, v0\n";
    for number in numbers(&mut all(), Area::Vectors).into_iter().filter(is_reachable) {
        let mnemonic = if number < FIRST_ACCUMULATOR { "v_mov_b32 v" } else { "v_accvgpr_write_b32 a" };
        let (row, index) = (row(number), number % FIRST_ACCUMULATOR);
        _ = writeln!(text, "{row}\nglobal_load_dword v252, v251, s[96:97]\n{mnemonic}{index}, v252");
    }
    let scalar_name = |number| special_name(number).map_or(format!("s{number}"), String::from);
    for number in numbers(&mut all(), Area::Scalars) {
        let place =
            if number == scalar::SCC { "s_cmp_lg_u32 0".into() } else { format!("s_mov_b32 {}", scalar_name(number)) };
        _ = writeln!(text, "s_load_dword s88, s[96:97], {}\n{place}, s88", 4 * number);
    }
    for byte in code {
        _ = writeln!(text, ".byte {byte}");
    }
    text += "s_cselect_b32 s88, 1, 0\ns_mov_b32 s90, exec_lo\ns_mov_b32 s91, exec_hi\n";
    text += if lanes == 64 { "s_mov_b64 exec, -1\n" } else { "s_mov_b32 exec_lo, -1\n" };
    for number in numbers(&mut outputs(), Area::Vectors).into_iter().filter(is_reachable) {
        let mnemonic = if number < FIRST_ACCUMULATOR { "v_mov_b32 v252, v" } else { "v_accvgpr_read_b32 v252, a" };
        let (row, index) = (row(number), number % FIRST_ACCUMULATOR);
        _ = writeln!(text, "{row}\n{mnemonic}{index}\nglobal_store_dword v251, v252, s[96:97]");
    }
    for number in numbers(&mut outputs(), Area::Scalars) {
        let saved =
            [(scalar::SCC, 88), (scalar::EXEC, 90), (scalar::EXEC + 1, 91)].into_iter().find(|it| it.0 == number);
        let source = scalar_name(saved.map_or(number, |it| it.1));
        let at = 4 * number;
        _ = writeln!(text, "v_mov_b32 v251, {at}\nv_mov_b32 v252, {source}\nglobal_store_dword v251, v252, s[96:97]");
    }

    let (mode, target) = (mode_of(&trials[0]), setting.target());
    let mut fields = vec![
        ("user_sgpr_kernarg_segment_ptr", 1),
        ("next_free_vgpr", 256),
        ("next_free_sgpr", 100),
        ("fp16_overflow", mode >> 23),
    ];
    let names = ["float_round_mode_32", "float_round_mode_16_64", "float_denorm_mode_32", "float_denorm_mode_16_64"];
    fields.extend(names.into_iter().zip([0, 2, 4, 6].map(|shift| mode >> shift & 3)));
    fields.extend(
        [("dx10_clamp", mode >> 8 & 1), ("ieee_mode", mode >> 9 & 1)].into_iter().filter(|_| setting.generation() < 12),
    );
    fields.extend(target.has_unified_vgprs().then_some(("accum_offset", 256)));
    fields.extend((target.wave_sizes().len() > 1).then_some(("wavefront_size32", u32::from(lanes == 32))));
    let fields: String = fields.iter().map(|(field, value)| format!(".amdhsa_{field} {value}\n")).collect();
    text + &format!("s_endpgm\n.rodata\n.p2align 6\n.amdhsa_kernel {name}\n{fields}.end_amdhsa_kernel\n")
}

fn workload(setting: Setting, kernel: &str, label: String, trial: Trial) -> Workload {
    let start = |slot: Slot| if slot.area == Area::Vectors { VECTORS_START } else { 0 };
    let mut before = vec![0xa5; VECTORS_START + 2 * usize::from(FIRST_ACCUMULATOR) * setting.lanes() * 4];
    for &(slot, bits) in trial.inputs.iter().filter(|(slot, _)| slot.area != Area::Mode) {
        slot.write(&mut before[start(slot)..], bits);
    }
    let arguments = vec![Argument::Buffer("a buffer", before.clone())];
    let oracle = move |after: &[u8]| {
        for &(slot, wanted) in &trial.outputs {
            let [old, new] = [&before[..], after].map(|bytes| slot.read(&bytes[start(slot)..]));
            wanted.check(slot, old, new)?;
        }
        Ok(())
    };
    Workload {
        kernel: kernel.into(),
        label,
        grid: [1; 3],
        block: setting.lanes() as u32,
        arguments,
        oracle: Some(Box::new(oracle)),
    }
}
