//! `wavetank inspect`, against the occupancy that LLVM prints in the assembly that it writes.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use wavetank_isa::{Family, Target};

use crate::run::WAVETANK;

/// A kernel with attributes, that takes so many VGPRs, SGPRs and bytes of LDS.
type Demand<'a> = (&'a str, u32, u32, u32);

const DEMANDS: [Demand; 22] = [
    ("", 4, 8, 0),
    ("", 25, 8, 0),
    ("", 49, 8, 0),
    ("", 65, 8, 0),
    ("", 97, 8, 0),
    ("", 129, 8, 0),
    ("", 256, 8, 0),
    ("", 4, 78, 0),
    ("", 4, 90, 0),
    ("", 4, 101, 0),
    ("", 4, 8, 4000),
    ("", 4, 8, 20000),
    ("", 70, 8, 65536),
    ("amdgpu_flat_work_group_size(1, 1024)", 4, 8, 3000),
    ("amdgpu_flat_work_group_size(1, 1024)", 4, 8, 40000),
    ("amdgpu_flat_work_group_size(1, 704)", 4, 8, 12000),
    ("amdgpu_flat_work_group_size(1, 64)", 4, 8, 5000),
    ("reqd_work_group_size(64, 1, 1)", 4, 8, 0),
    ("reqd_work_group_size(64, 2, 1)", 4, 8, 0),
    ("reqd_work_group_size(704, 1, 1)", 4, 8, 0),
    ("reqd_work_group_size(192, 1, 1)", 40, 8, 9000),
    ("amdgpu_waves_per_eu(1, 3)", 4, 8, 0),
];

/// Compiles the kernels to `k.s`, and gives LLVM's figures.
fn compile(folder: &Path, build: &str, demands: &[Demand]) -> Vec<u32> {
    let mut source = String::new();
    for (index, (attribute, vgprs, sgprs, lds)) in demands.iter().enumerate() {
        let use_lds = format!("volatile local char bytes[{lds}]; bytes[count] = 1;");
        _ = writeln!(
            source,
            "__attribute__(({attribute})) kernel void k{index}(global float* out, int count) {{ {} __asm volatile(\"\" ::: \"v{}\", \"s{}\"); }}",
            if *lds == 0 { "" } else { &use_lds },
            vgprs - 1,
            sgprs - 1,
        );
    }
    fs::write(folder.join("k.cl"), source).unwrap();
    let flags =
        format!("--target=amdgcn-amd-amdhsa -nogpulib -cl-no-stdinc -cl-kernel-arg-info -w -O1 -S k.cl -mcpu={build}");
    let mut clang = Command::new(wavetank_object::clang().unwrap());
    assert!(clang.args(flags.split(' ')).current_dir(folder).status().unwrap().success());
    figures(&fs::read_to_string(folder.join("k.s")).unwrap(), "; Occupancy:")
}

fn inspect(folder: &Path, flags: &str) -> String {
    let mut command = Command::new(WAVETANK);
    let output = command.args(["inspect", "k.s"]).args(flags.split_whitespace()).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn figures(text: &str, label: &str) -> Vec<u32> {
    text.lines().filter_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok()).collect()
}

fn compare(builds: impl Iterator<Item = String>) {
    let folder = tempfile::tempdir().unwrap();
    for build in builds {
        let expected = compile(folder.path(), &build, &DEMANDS);
        assert_eq!(expected.len(), DEMANDS.len());
        assert_eq!(figures(&inspect(folder.path(), ""), "  occupancy"), expected, "{build}");
    }
}

#[test]
fn occupancy_is_llvms_in_every_family() {
    let modes = ["gfx1100 -mwavefrontsize64", "gfx1030 -mcumode"].map(String::from);
    compare(Family::ALL.iter().map(|family| family.representative().name().into()).chain(modes));
}

#[test]
#[ignore = "it compiles for every processor, which takes half a minute"]
fn occupancy_is_llvms_for_every_processor_and_mode() {
    let modes = ["", " -mwavefrontsize64", " -mcumode", " -mwavefrontsize64 -mcumode"];
    let of_target =
        |target: Target| modes.map(|mode| format!("{target}{mode}")).into_iter().take(target.wave_sizes().len().pow(2));
    compare(Target::all().flat_map(of_target));
}

#[test]
fn shedding_what_it_says_reaches_the_next_step_and_less_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let block = "reqd_work_group_size(256, 1, 1)";
    let demands = [(block, 100, 8, 16000), (block, 96, 8, 13107), (block, 97, 8, 13107), (block, 96, 8, 13108)];
    assert_eq!(compile(folder.path(), "gfx942", &demands), [4, 5, 4, 4]);
    let text = inspect(folder.path(), "--kernel k0");
    for part in [
        "0  pointer            at 0    float* out",
        "256 work-items, in waves of 64",
        "100 VGPRs",
        "16000 bytes a workgroup",
        "limited by  VGPRs and LDS",
        "5 waves: shed 4 VGPRs (to 96), and shed 2893 LDS bytes (to 13107)",
    ] {
        assert!(text.contains(part) && !text.contains("k1"), "{part}\n{text}");
    }
    assert_eq!(figures(&inspect(folder.path(), "--kernel 1 --block 64 --lds 19661"), "  occupancy"), [1]);
}

#[test]
fn spirv_shows_its_kernels_and_instructions() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("k.hip"), "__attribute__((global)) void fill(int* p, float x) { *p = x; }").unwrap();
    let flags = "--offload-arch=amdgcnspirv -use-spirv-backend -nogpuinc -nogpulib --cuda-device-only k.hip -o k";
    let mut clang = Command::new(wavetank_object::clang().unwrap());
    assert!(clang.args(flags.split(' ')).current_dir(&folder).status().unwrap().success());
    let mut damaged = fs::read(folder.path().join("k")).unwrap();
    let module = damaged.windows(4).position(|word| word == 0x0723_0203u32.to_le_bytes()).unwrap();
    damaged[module + 23] = 0x7f;
    fs::write(folder.path().join("damaged"), damaged).unwrap();
    for (line, status, expected) in [
        ("inspect k", 0, "0: fill(int*, float)"),
        ("disasm k", 0, "OpConvertFToS"),
        ("lint k", 2, "only SPIR-V, which has no machine code"),
        ("disasm damaged", 2, "truncated or corrupt"),
    ] {
        let output = Command::new(WAVETANK).args(line.split(' ')).current_dir(&folder).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(status) && text.contains(expected), "{line}: {text}");
    }
}
