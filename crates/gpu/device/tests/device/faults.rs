//! Faults, time-outs and the report.

use std::time::Duration;

use wavetank_api::setup::Engines;
use wavetank_device::{Failure, FailureKind, Launch, Module};
use wavetank_object::assemble;

use crate::{Bench, compile, pointer};

fn assert_says(failure: &Failure, parts: &[&str]) {
    for part in parts {
        assert!(failure.to_string().contains(part), "`{part}` is missing from:\n{failure}");
    }
}

fn single() -> Launch {
    Launch::new([1; 3], [1; 3], vec![])
}

#[test]
fn a_stray_store_is_explained() {
    let line = include_str!("kernels.hip").lines().position(|line| line.contains("the stray store")).unwrap() + 1;
    for (build, wave) in [("gfx90a", "wave 1, lane 6"), ("gfx1100", "wave 2, lane 6")] {
        let bench = Bench::new(build, 2);
        let out = bench.buffer(1024);
        let launch = Launch::new([5, 1, 1], [128, 1, 1], vec![pointer(&out), 2000u64.to_le_bytes().to_vec()]);
        let failure = bench.launch("stray", &launch).unwrap_err();
        assert_eq!(failure.kind, FailureKind::Memory { address: out.address() + 8000, write: true });
        let source = format!("kernels.hip:{line}:");
        assert_says(&failure, &["void stray<int>(int*, long)", "global_store_", &source, "workgroup (2, 0, 0)", wave]);
        assert_says(&failure, &["nearest allocation is the test's buffer", "at offset 8000, past its last page"]);
    }
}

#[test]
fn host_memory_is_out_of_reach() {
    let bench = Bench::new("gfx90a", 1);
    let host = vec![0u32; 1024];
    let launch = Launch::new([1; 3], [64, 1, 1], vec![(host.as_ptr() as u64).to_le_bytes().to_vec(), vec![0; 8]]);
    assert!(matches!(bench.launch("stray", &launch).unwrap_err().kind, FailureKind::Memory { write: true, .. }));
    assert!(std::hint::black_box(host) == [0; 1024]);
}

#[test]
fn traps_and_illegal_instructions_stop_the_dispatch() {
    let bench = Bench::new("gfx90a", 1);
    let trap = bench.launch("give_up", &single()).unwrap_err();
    assert_eq!(trap.kind, FailureKind::Trap);
    assert_says(&trap, &["`give_up`", "s_trap 2"]);
    let illegal = bench.launch("garbage", &single()).unwrap_err();
    assert_eq!(illegal.kind, FailureKind::IllegalInstruction);
    assert_says(&illegal, &["`garbage`", "0xffffffff"]);
}

#[test]
fn impossible_launches_are_refused() {
    let bench = Bench::new("gfx90a", 1);
    let cases = [
        (Launch { dynamic_lds: 65537, ..single() }, "65537 bytes of LDS"),
        (Launch { block: [64, 32, 1], ..single() }, "at most 1024 work-items"),
        (Launch { grid: [1 << 30, 1, 1], block: [4, 1, 1], ..single() }, "2^32"),
        (Launch { grid: [2, 1, 1], cluster: Some([2, 1, 1]), ..single() }, "no clusters"),
        (Launch { arguments: vec![vec![0]], ..single() }, "arguments differ"),
    ];
    for (launch, cause) in cases {
        let failure = bench.launch("empty", &launch).unwrap_err();
        assert_eq!(failure.kind, FailureKind::InvalidDispatch);
        assert_says(&failure, &[cause]);
    }
}

#[test]
fn code_for_another_gpu_is_refused() {
    let device = Bench::new("gfx90a", 1).device;
    for (target, advice) in [("gfx908", "use --gpu gfx908"), ("gfx90a:sramecc-", "ECC on")] {
        let object = assemble(&format!(".amdgcn_target \"amdgcn-amd-amdhsa--{target}\"\ns_endpgm")).unwrap();
        assert!(Module::load(&device, object).err().unwrap().to_string().contains(advice));
    }
}

#[test]
fn a_time_out_lists_where_the_waves_stand() {
    let options = Engines { timeout: Some(Duration::from_millis(300)), ..Engines::default() };
    let bench = Bench::with(compile("gfx90a"), &options);
    let (turn, order) = (bench.buffer(1), bench.buffer(1));
    let launch = Launch::new([1; 3], [256, 1, 1], vec![pointer(&turn), pointer(&order), crate::number(2)]);
    let failure = bench.launch("countdown", &launch).unwrap_err();
    assert_eq!(failure.kind, FailureKind::Timeout);
    assert_says(&failure, &["`countdown`", "1 wave spinning", "3 waves waiting at a barrier", "kernels.hip:"]);
}

#[test]
fn a_barrier_that_cannot_complete_is_a_deadlock() {
    let text = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1201\"
        stuck: s_barrier_wait -1
        s_endpgm
        .rodata
        .amdhsa_kernel stuck
        .amdhsa_next_free_vgpr 1
        .amdhsa_next_free_sgpr 1
        .end_amdhsa_kernel";
    let bench = Bench::with(assemble(text).unwrap(), &Engines::default());
    let failure = bench.launch("stuck", &Launch { block: [64, 1, 1], ..single() }).unwrap_err();
    assert_eq!(failure.kind, FailureKind::Deadlock);
    assert_says(&failure, &["2 waves waiting at a barrier"]);
}

#[test]
fn a_call_on_the_missing_runtime_is_named() {
    let bench = Bench::new("gfx90a", 1);
    let out = bench.buffer(1);
    let failure = bench.launch("allocates", &Launch::new([1; 3], [1; 3], vec![pointer(&out)])).unwrap_err();
    assert!(failure.to_string().contains("called malloc or free, which needs a GPU runtime"), "{failure}");
}

#[test]
fn a_kernel_that_asks_for_traps_on_exceptions_is_refused() {
    let text = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1201\"
        careful: s_endpgm
        .rodata
        .amdhsa_kernel careful
        .amdhsa_next_free_vgpr 1
        .amdhsa_next_free_sgpr 1
        .amdhsa_exception_fp_ieee_overflow 1
        .end_amdhsa_kernel";
    let bench = Bench::with(assemble(text).unwrap(), &Engines::default());
    assert_says(&bench.launch("careful", &single()).unwrap_err(), &["traps on arithmetic exceptions"]);
}
