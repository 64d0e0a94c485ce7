//! `wavetank riscv`, and `disasm` on its files.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::Value;
use wavetank_conformance::programs::{self, BATCH};
use wavetank_test_support::riscv::{BARE_METAL, LINUX, build};
use wavetank_test_support::{run, stdout_of};

use crate::run::WAVETANK;
use crate::workshop::{Workshop, line_in};

const LIBRARY: &str = "tests/riscv/library.c";

fn program(name: &str, flags: &str) -> PathBuf {
    build(name, &fs::read_to_string(format!("tests/riscv/{name}")).unwrap(), &format!("-O1 -g {flags}")).unwrap()
}

/// A folder in which the file is `p`.
fn with(program: PathBuf) -> Workshop {
    let workshop = Workshop::new();
    fs::copy(program, workshop.path("p")).unwrap();
    workshop
}

/// A bare-metal program that starts on its second line, with the address of `tohost` in s0.
fn bare(code: &str) -> Workshop {
    let source = format!(".globl _start; _start: la s0, tohost\n{code}\n.data; tohost: .quad 0; fromhost: .quad 0\n");
    with(build("a.s", &source, &format!("-g {BARE_METAL}")).unwrap())
}

fn harts(workshop: &Workshop) -> Value {
    serde_json::from_slice::<Value>(&fs::read(workshop.path("r.json")).unwrap()).unwrap()["dispatches"].take()
}

#[track_caller]
fn is_listed_as_by_llvm(file: &PathBuf) {
    let ours = stdout_of(Command::new(WAVETANK).arg("disasm").arg(file));
    let theirs = stdout_of(Command::new("llvm-objdump-22").arg("-d").arg(file));
    ours.lines().zip(theirs.lines()).for_each(|(ours, theirs)| assert_eq!(ours, theirs, "in {}", file.display()));
    assert_eq!(ours.len(), theirs.len());
}

fn match_the_host(seeds: &[u64]) {
    let (workshop, (input, expected)) = (Workshop::new(), programs::input_and_results(seeds).unwrap());
    fs::write(workshop.path("input"), input).unwrap();
    for level in ["-O0", "-O2"] {
        let file = programs::for_riscv(seeds, level).unwrap();
        let output = run(Command::new(WAVETANK).arg("riscv").arg(&file).arg(workshop.path("input"))).unwrap();
        assert!(output == expected, "programs {seeds:?} differ at {level}, in {}", file.display());
        is_listed_as_by_llvm(&file);
    }
}

#[test]
fn random_programs_give_the_hosts_bits_and_llvms_listing() {
    match_the_host(&Vec::from_iter(0..BATCH));
}

#[test]
#[ignore = "takes minutes"]
fn many_more_random_programs() {
    Vec::from_iter(BATCH..40 * BATCH).chunks(BATCH as usize).for_each(match_the_host);
}

#[test]
fn all_short_encodings_and_many_long_ones_are_listed_as_by_llvm() {
    let random = &mut SmallRng::seed_from_u64(1);
    let mut field = |shift: u32, bits: u32| {
        let any = random.random();
        ([0, 0, 1, 2, 32, !0, any, any].choose(random).unwrap() & ((1 << bits) - 1)) << shift
    };
    let long =
        (0..60_000).map(|it| (it % 32) << 2 | (it / 32 % 8) << 12 | 3 | field(7, 5) | field(15, 5) | field(20, 5));
    let long = Vec::from_iter(long).into_iter().map(|word| word | field(25, 7)).filter(|word| word & 31 != 31);
    let system = (0..4096).flat_map(|top| [0x73, 0xf, 0x2573, 0x5_9073, 0x5_d573].map(|rest| top << 20 | rest));
    let words = (0..1 << 16).filter(|word| word & 3 != 3).chain(long).chain(system);
    let source = String::from_iter(words.map(|word| format!(".insn {word:#x}\n"))) + ".word 1; .zero 9; .half 7; ret\n";
    is_listed_as_by_llvm(&build("a.s", &source, "--target=riscv64-linux-gnu -c").unwrap());
    is_listed_as_by_llvm(
        &build("a.s", "nop; .insn 4, 0x10003; .balign 16, 0; nop\n", "--target=riscv64-linux-gnu -march=rv64g -c")
            .unwrap(),
    );
    is_listed_as_by_llvm(&program("library.c", "--target=riscv64-linux-gnu -ffunction-sections -c"));
    let one = with(program("library.c", LINUX)).run("disasm p --kernel by_value", 0).has(&["<by_value>:", "lw", "ret"]);
    assert_eq!(one.0.matches(">:").count(), 1);
}

#[test]
fn floats_round_and_raise_flags_as_on_qemu() {
    assert_eq!(with(program("floats.c", LINUX)).run("riscv p 2400", 0).0, include_str!("../riscv/floats.txt"));
}

#[test]
fn stdio_and_malloc_work_as_on_the_host() {
    let (workshop, arguments) = (with(program("library.c", LINUX)), "--timeout 'a b' '' --help");
    run(Command::new("clang-22").args([LIBRARY, "-w", "-lm", "-o"]).arg(workshop.path("host"))).unwrap();
    let expected = workshop.finish(workshop.command(&format!("./host {arguments}")), "a line\n", 42);
    assert_eq!(workshop.feed(&format!("riscv p {arguments}"), "a line\n", 42).0, expected.0);
    workshop.finish(workshop.command("(wavetank riscv p print; echo $? >&2) | head -1"), "", 0).has(&["more 141"]);
}

#[test]
fn faults_name_the_instruction_and_the_source_line() {
    let (workshop, at) = (with(program("library.c", LINUX)), |mark| format!("library.c:{}:", line_in(LIBRARY, mark)));
    let fault = |how: &str, status| workshop.run(&format!("riscv --timeout 60 --report r.json p {how}"), status);
    fault("store", 1).has(&["memory fault: store to 0x18", &at("store"), "hart 0", "main+0x", ": sw "]);
    assert_eq!(harts(&workshop)[0]["status"], "fault");
    workshop.run("merge r.json", 1).has(&["1 failed"]);
    fault("jump", 1).has(&["fetch from 0x40", &at("jump"), ": jalr "]);
    fault("string", 1).has(&["load from 0x18", "strlen+0x", &at("string"), "in this call"]);
    fault("constant", 1).has(&["the page's rights forbid it"]);
    fault("stack", 1).has(&["the stack has overflowed", "deeper+0x"]);
    fault("fork", 1).has(&["`clone`", "is not implemented", &at("fork")]);
    fault("assert", 134).has(&["Assertion", "the program aborted", &at("assert")]);
    for method in ["zlib", "zstd"] {
        with(program("library.c", &format!("{LINUX} -gz={method}"))).run("riscv p store", 1).has(&[&at("store")]);
    }
    workshop.run("riscv --timeout 0.5 p spin", 1).has(&["time limit of 0.5 s", &at("spin")]);
    let mut reader = Command::new(WAVETANK);
    reader.args(["riscv", "--timeout", "0.5"]).arg(workshop.path("p")).stdin(Stdio::piped()).stderr(Stdio::null());
    let mut reader = reader.spawn().unwrap();
    let _silent = reader.stdin.take();
    assert_eq!(reader.wait().unwrap().code(), Some(1));

    bare("li a0, 1\nld a1, 8(a0)").run("riscv p", 1).has(&["load from 0x9", "a.s:3", "ld a1, 0x8(a0)", "no handler"]);
    bare("fadd.d f0, f0, f0").run("riscv p", 1).has(&["illegal instruction", "`mstatus.FS`", "a.s:2"]);
    bare(".option arch, +zba; sh1add a0, a0, a0").run("riscv p", 1).has(&["0x20a52533", "RV64GC has no such"]);
    bare("wfi").run("riscv --harts 2 p", 1).has(&["deadlock", "hart 0 waits", "wfi", "hart 1 waits"]);
}

#[test]
fn harts_take_interrupts_use_page_tables_and_share_memory() {
    for count in [1, 2, 5] {
        let workshop = with(program("bare.c", &format!("{BARE_METAL} -DHARTS={count}")));
        assert_eq!(workshop.run(&format!("riscv --timeout 60 --report r.json --harts {count} p"), 0).0, "ok\n");
        assert_eq!(harts(&workshop)[count - 1]["hart"], count - 1);
    }
}

#[test]
fn tohost_gives_the_status_and_the_report_counts() {
    // `la` is two instructions. Five take a cycle each, and each of the loop's ten turns takes 3 + 1 + 1.
    let workshop = bare("li a0, 10; 1: mul a1, a0, a0; addi a0, a0, -1; bnez a0, 1b; li a0, 7; sd a0, (s0)");
    workshop.run("riscv --report r.json p", 3);
    assert_eq!(["instructions", "cycles", "exit_status"].map(|key| harts(&workshop)[0][key].clone()), [35, 55, 3]);
    bare("nop; csrr a0, minstret; slli a0, a0, 1; addi a0, a0, 1; sw a0, (s0); 1: j 1b").run("riscv p", 3);
    bare("li a0, 513; sd a0, (s0)").run("riscv p", 255);
    let halves = "li a0, 'y'; li a1, 0x01010000; sw a0, (s0); sw a1, 4(s0); 1: ld a0, (s0); bnez a0, 1b";
    assert_eq!(bare(&format!("{halves}; li a0, 1; sd a0, (s0)")).run("riscv p", 0).0, "y");
    let call = "la a0, 2f; sd a0, (s0); 1: ld a1, 8(s0); beqz a1, 1b; ld a0, (a0); sd a0, (s0)";
    assert_eq!(bare(&format!("{call}; .data; 2: .quad 64, 1, 3f, 3; 3: .ascii \"abc\"")).run("riscv p", 1).0, "abc");
    bare("li a0, 2 << 56; sd a0, (s0)").run("riscv p", 1).has(&["0x200000000000000", "is not implemented"]);
}

#[test]
fn tohost_gives_the_arguments_the_console_and_files() {
    let workshop = with(program("requests.c", BARE_METAL));
    assert_eq!(workshop.feed("riscv p kept 'a b'", "Q", 3).0, "p|kept|a b|");
    assert_eq!(fs::read_to_string(workshop.path("kept")).unwrap(), "aQcdef");
}

#[test]
fn other_files_get_a_clear_message() {
    let built = |flags: &str| with(build("a.c", "void _start(void) {}", &format!("-nostdlib {flags}")).unwrap());
    built("--target=riscv32-unknown-elf -march=rv32gc").run("riscv p", 2).has(&["cannot run p", "32-bit"]);
    built("--target=riscv64-linux-gnu -c").run("riscv p", 2).has(&["object file", "link it"]);
    with(program("floats.c", "--target=riscv64-linux-gnu")).run("riscv p", 2).has(&["dynamically", "-static"]);
    let workshop = bare("csrr a0, mhartid");
    workshop.finish(workshop.command("head -c 300 p >cut; llvm-strip-22 p -o stripped; : >empty"), "", 0);
    workshop.run("riscv stripped", 1).has(&["mode doesn't allow it", "no symbol `tohost`"]);
    for (arguments, said) in [
        ("riscv k.o", "`wavetank launch`"),
        ("riscv /bin/sh", "x86-64"),
        ("riscv empty", "no ELF file"),
        ("riscv .", "a folder"),
        ("riscv cut", "truncated"),
        ("riscv --harts 2 stripped", "only a bare-metal program"),
        ("riscv --report p p", "is an input"),
        ("run -- ./p", "`wavetank riscv`"),
        ("inspect p", "`wavetank riscv`"),
        ("disasm p --kernel none", "no function `none`"),
    ] {
        workshop.run(arguments, 2).has(&[said]);
    }
}
