//! `wavetank disasm` against `llvm-objdump-22`.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

fn wavetank(file: &Path, flags: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_wavetank"))
        .arg("disasm")
        .arg(file)
        .args(flags.split_whitespace())
        .output()
        .unwrap()
}

fn instructions(output: Output) -> Vec<String> {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let lines = text.lines().filter_map(|line| line.strip_prefix('\t')?.split_once("// "));
    lines.map(|(instruction, _)| instruction.trim_end().to_owned()).collect()
}

fn objdump(file: &Path, flags: &str) -> Vec<String> {
    instructions(Command::new("llvm-objdump-22").arg("-d").arg(file).args(flags.split_whitespace()).output().unwrap())
}

fn build(source: &Path, flags: &str, object: &Path) {
    let mut clang = Command::new("clang-22");
    clang.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-O2", "-Qunused-arguments"]).args(flags.split_whitespace());
    assert!(clang.arg(source).arg("-o").arg(object).status().unwrap().success());
}

const KERNELS: &str = "tests/command/kernels.cl";

#[test]
fn compiled_code_is_listed_as_llvm_lists_it() {
    let folder = TempDir::new().unwrap();
    let object = folder.path().join("kernels.co");
    for flags in ["-mcpu=gfx942", "-mcpu=gfx10-3-generic", "-mcpu=gfx1201 -c"] {
        build(Path::new(KERNELS), flags, &object);
        assert_eq!(instructions(wavetank(&object, "")), objdump(&object, ""), "{flags}");
    }
}

#[test]
fn wave64_code_shows_its_own_lane_masks_in_comments_or_on_request() {
    let folder = TempDir::new().unwrap();
    let object = folder.path().join("kernels.co");
    build(Path::new(KERNELS), "-mcpu=gfx1100 -mwavefrontsize64", &object);
    let (plain, wave64) = (objdump(&object, ""), objdump(&object, "--mattr=+wavefrontsize64"));
    assert_eq!(instructions(wavetank(&object, "")), plain);
    assert_eq!(instructions(wavetank(&object, "--wave 64")), wave64);

    let listing = String::from_utf8(wavetank(&object, "").stdout).unwrap();
    let comments: Vec<&str> = listing.lines().filter_map(|line| Some(line.split_once(" wave64: ")?.1)).collect();
    let differing: Vec<&String> =
        wave64.iter().zip(&plain).filter(|(own, shown)| own != shown).map(|pair| pair.0).collect();
    assert!(!differing.is_empty());
    assert_eq!(comments, differing);
}

#[test]
fn labels_banks_and_stray_bytes_are_listed_as_llvm_lists_them() {
    let folder = TempDir::new().unwrap();
    let (source, object) = (folder.path().join("k.s"), folder.path().join("k.co"));
    let text = "
        second: first: s_set_vgpr_msb 0x79
        v_fma_f32 v1, v2, v3, v4
        v_fmamk_f32 v1, v2, 10.0, v4
        ds_store_2addr_b64 v1, v[2:3], v[4:5]
        buffer_store_b32 v1, v2, s[0:3], null offen
        global_atomic_add_u32 v1, v[2:3], v4, off th:TH_ATOMIC_RETURN
        v_dual_mov_b32 v0, v1 :: v_dual_add_f32 v3, v2, v4
        s_cbranch_scc1 first
        v_mov_b32 v1, v2
        s_branch 1
        .long 0xffffffff, 0, 0, 0
        s_endpgm
        .byte 1, 2";
    fs::write(&source, text).unwrap();
    build(&source, "-mcpu=gfx1250 -c", &object);
    let ours = instructions(wavetank(&object, ""));
    assert_eq!(ours, objdump(&object, ""));
    assert_eq!(ours[1], "v_fma_f32 v1 /*v257*/, v2 /*v258*/, v3 /*v515*/, v4 /*v772*/");
}

#[test]
fn one_kernel_is_chosen_by_name_or_index() {
    let folder = TempDir::new().unwrap();
    let object = folder.path().join("with space.co");
    build(Path::new(KERNELS), "-mcpu=gfx90a", &object);
    let expected = objdump(&object, "--disassemble-symbols=echo");
    let by_name = instructions(wavetank(&object, "--kernel echo"));
    assert_eq!(by_name.last().unwrap(), "s_endpgm");
    assert!(expected.starts_with(&by_name));
    assert_eq!(instructions(wavetank(&object, "--kernel 1 --target GFX90A")), by_name);

    for (flags, message) in [
        ("--kernel nothing", "it has no kernel `nothing`"),
        ("--target gfx1100", "it has code for gfx90a, but none for gfx1100"),
        ("--target gfx803", "the targets are gfx900, "),
    ] {
        let output = wavetank(&object, flags);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{output:?}");
    }
}
