//! `wavetank launch` and `wavetank gpus`.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

static ASSEMBLY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let flags = "--target=amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -cl-kernel-arg-info -O2 -S -o -";
    let mut clang = Command::new(wavetank_object::clang().unwrap());
    let output = clang.args(flags.split(' ')).arg("tests/command/kernels.cl").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
});

/// A folder with `k.s` and `x.npy`, which holds 0 to 63.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::Builder::new().prefix("with space").tempdir().unwrap());
        folder.write("k.s", &ASSEMBLY);
        folder.write("x.npy", &npy("<f4", "False", "(8, 8)"));
        folder
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn array<T: npyz::Deserialize>(&self, name: &str) -> (Vec<u64>, Vec<T>) {
        let bytes = self.read(name);
        let file = npyz::NpyFile::new(bytes.as_slice()).unwrap();
        (file.shape().to_vec(), file.into_vec().unwrap())
    }

    /// Runs a command line, and checks its exit status and that its output has all the parts.
    #[track_caller]
    fn expect(&self, line: &str, status: i32, parts: &[&str]) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wavetank"));
        let output = command.args(line.split_whitespace()).current_dir(self.0.path()).output().unwrap();
        let text = String::from_utf8_lossy(if status == 0 { &output.stdout } else { &output.stderr });
        assert_eq!(output.status.code(), Some(status), "{line}\n{}", String::from_utf8_lossy(&output.stderr));
        assert!(parts.iter().all(|part| text.contains(part)), "{line}\n{text}");
    }
}

fn npy(dtype: &str, fortran: &str, shape: &str) -> Vec<u8> {
    let header = format!("{:117}\n", format!("{{'descr': '{dtype}', 'fortran_order': {fortran}, 'shape': {shape}, }}"));
    let data: Vec<u8> = (0..64).flat_map(|i| (i as f32).to_le_bytes()).collect();
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &data].concat()
}

const AXPY: &str = "launch k.s --kernel axpy --grid 2 --block 32";

#[test]
fn buffers_come_from_and_go_to_npy_files() {
    let folder = Folder::new();
    folder.expect(&format!("{AXPY} --arg out:a:b.npy:f32:4x16 --arg in:x.npy --arg f32:-2 --engine interp"), 0, &[]);
    assert_eq!(folder.array("a:b.npy"), (vec![4, 16], (0..64).map(|i| -2.0 * i as f32).collect()));
    folder.expect(&format!("{AXPY} --arg inout:x.npy:x.npy --arg in:x.npy --arg f32:0.5"), 0, &[]);
    assert_eq!(folder.array("x.npy"), (vec![8, 8], (0..64).map(|i| 1.5 * i as f32).collect()));
}

#[test]
fn big_endian_arrays_are_read_and_saved_as_such() {
    let folder = Folder::new();
    let mut big = npy(">f4", "False", "(64,)");
    big[128..].chunks_mut(4).for_each(<[u8]>::reverse);
    folder.write("big.npy", &big);
    folder.expect(&format!("{AXPY} --arg inout:big.npy:y.npy --arg in:big.npy:f32 --arg f32:2"), 0, &[]);
    assert_eq!(folder.array("y.npy"), (vec![64], (0..64).map(|i| 3.0 * i as f32).collect()));
    assert_eq!(folder.read("y.npy")[..128], big[..128]);
}

#[test]
fn values_structs_and_lds_pointers_arrive() {
    let folder = Folder::new();
    let values = "--arg i8:-3 --arg bytes:0100000002000000efbeadde --arg u32:20 --arg u32:64 --arg f64:0.1";
    folder.expect(&format!("launch k.s --kernel 1 --grid 1 --block 1 --arg out:o.npy:u64:4 {values}"), 0, &[]);
    assert_eq!(folder.array::<u64>("o.npy").1, [-3i64 as u64, 0xdead_beef, 32, 0.1f64.to_bits()]);
}

#[test]
fn wrong_arguments_are_explained() {
    let folder = Folder::new();
    folder.write("fortran.npy", &npy("<f4", "True", "(8, 8)"));
    folder.write("double.npy", &npy("<f8", "False", "(32,)"));
    folder.write("short.npy", &npy("<f4", "False", "(65,)"));
    let cases = [
        ("", "float a"),
        ("--arg in:x.npy --arg in:x.npy --arg i32:1", "use f32:"),
        ("--arg in:x.npy --arg f64:1 --arg f32:1", "argument 1, which is a pointer"),
        ("--arg x.npy", "Forms of ARG"),
        ("--arg bytes:123", "two hexadecimal digits"),
        ("--arg in:x.npy --arg in:none.npy --arg f32:1", "cannot read none.npy"),
        ("--arg in:x.npy --arg in:k.s --arg f32:1", "numpy.save"),
        ("--arg in:x.npy --arg in:fortran.npy --arg f32:1", "Fortran order"),
        ("--arg in:x.npy --arg in:double.npy --arg f32:1", "holds f64, but the kernel takes `float*`"),
        ("--arg out:y.npy:i32:64 --arg in:x.npy --arg f32:1", "holds i32"),
        ("--arg in:x.npy --arg in:x.npy:f16 --arg f32:1", "holds f32, not f16"),
        ("--arg in:x.npy --arg in:short.npy --arg f32:1", "truncated"),
        ("--arg out:no/y.npy:f32:64 --arg in:x.npy --arg f32:1", "folder is missing"),
        ("--arg out:y.npy:f32:64 --arg inout:x.npy:./y.npy --arg f32:1", "two outputs"),
        ("--arg out:y.npy:f32:999999x999999 --arg in:x.npy --arg f32:1", "the GPU has"),
        ("--arg in:x.npy --arg in:x.npy --arg f32:1 --lds 70000", "LDS"),
        ("--gpu gfx1100", "it has code for gfx90a"),
    ];
    for (arguments, cause) in cases {
        folder.expect(&format!("{AXPY} {arguments}"), 2, &[cause]);
    }
    folder.expect("launch k.s", 2, &["--kernel", "2  endless"]);
    folder.expect("launch none.s", 2, &["none.s", "No such file"]);
}

#[test]
fn a_fault_keeps_old_outputs_and_is_reported() {
    let folder = Folder::new();
    let before = folder.read("x.npy");
    let line = format!("{AXPY} --arg inout:x.npy:x.npy --arg u64:0 --arg f32:1 --report r.json");
    folder.expect(&line, 1, &["`axpy`", "global_load_dword", "k.s:", "lane 0"]);
    assert_eq!(folder.read("x.npy"), before);
    assert!(String::from_utf8(folder.read("r.json")).unwrap().contains(r#""status":"fault""#));
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 3);
}

#[test]
fn an_endless_kernel_times_out() {
    let line = "launch k.s --kernel endless --grid 1 --block 64 --arg out:f.npy:u32:1 --timeout 0.2";
    Folder::new().expect(line, 1, &["`endless`", "0.2 s", "1 wave"]);
}

#[test]
fn gpus_lists_and_describes() {
    let folder = Folder::new();
    folder.expect("gpus", 0, &["mi300x", "gfx1250"]);
    folder.expect("gpus W7900", 0, &["compute_units = 96"]);
    folder.expect("gpus h100", 2, &["there is no GPU `h100`"]);
}

#[test]
fn checked_buffers_are_exact() {
    let folder = Folder::new();
    let axpy = |count: u32| format!("{AXPY} --check --arg out:y.npy:f32:{count} --arg in:x.npy --arg f32:1");
    folder.expect(&axpy(64), 0, &[]);
    folder.expect(
        &axpy(63),
        66,
        &["error[out-of-bounds]", "argument 0", "252 bytes", "workgroup (1, 0, 0)", "lane 31"],
    );
    // The kernel went on to its end.
    assert_eq!(folder.array("y.npy"), (vec![63], (0..63).map(|i| i as f32).collect()));
    let endless = "launch k.s --kernel endless --grid 3 --block 1 --arg out:flag.npy:u32:1 --timeout 60";
    folder.expect(&format!("{endless} --check=deadlock"), 66, &["error[deadlock]", "spinning (3 waves)"]);
}
