//! Raw packets and requests. Their layouts are those of the HSA runtime's `sdma_registers.h` and Linux's `soc15d.h`.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use crate::run::{expect, run};

pub static CLIENT: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("packets");
    assert!(Command::new("gcc").args(["tests/clients/packets.c", "-o"]).arg(&program).status().unwrap().success());
    program
});

#[track_caller]
fn client(flags: &str, arguments: &str, status: i32) -> Output {
    let output = run(flags).arg(&*CLIENT).args(arguments.split(' ')).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{arguments}: {output:#?}");
    output
}

#[test]
fn a_broadcast_reaches_both_destinations() {
    assert_eq!(client("", "sdma exit 8000001 7 0 @0 @2 @6", 0).stdout, b"0 1 0 1 4 5 0 1 ");
}

#[test]
fn a_packet_for_another_die_runs_once() {
    // PRED_EXEC for die 1, then for no die of this GPU, each before a WRITE_DATA.
    let packets = "pm4 exit c0002300 2000005 c0033700 500 @0 aa c0002300 5 c0033700 500 @1 bb";
    assert_eq!(client("--gpu mi300x", packets, 0).stdout, b"aa 1 2 3 4 5 6 7 ");
}

#[test]
fn a_field_that_is_not_implemented_is_refused_by_name() {
    for (packet, name) in [
        ("sdma exit 100001 3 0 @0 @2", "`indirect` of the SDMA copy header"),
        ("sdma exit 2000001 3 0 @0 @2", "`backwards`"),
        ("sdma exit 400001 3 0 @0 @2", "bit 22 of the SDMA copy header"),
        ("sdma exit 1 3 10000 @0 @2", "`swap`"),
        ("sdma exit 800005 @0 9", "`gpa`"),
        ("sdma exit 5e01000a @0 1 0 0 0 0", "`loop`"),
        ("sdma exit 30000008 1234 0 1 1 fff0004", "poll of the register"),
        ("sdma exit b0000008 @0 1 1 10004", "`retry_count`"),
        ("pm4 exit c0033701 500 @0 9", "`predicate`"),
        ("pm4 exit c0017600 216 1", "COMPUTE_STATIC_THREAD_MGMT"),
        ("pm4 exit c0031500 1 1 1 9", "`ordered_append`"),
        ("pm4 exit c0023f00 @0 900001", "`chain`"),
        ("pm4 exit c0004600 17", "PM4 event 0x17"),
        ("pm4 exit c0017900 0 1", "PM4 packet"),
        ("aql exit 40002", "bit 18 of the AQL dispatch header"),
    ] {
        let output = client("", packet, 1);
        expect(&output, &output.stderr, &[name, "is not implemented"]);
        assert_eq!(output.stdout, b"0 1 2 3 4 5 6 7 ");
    }
}

#[test]
fn a_request_that_is_not_understood_is_refused_once_by_name() {
    let output = client("", "requests", 0);
    assert_eq!(output.stdout, b"1 1 1 1 1 ");
    expect(
        &output,
        &output.stderr,
        &["`AQL_QUEUE_MEM`", "flag 0x400", "event type 99", "byte 8 of the KFD request 0x0a"],
    );
    assert_eq!(String::from_utf8_lossy(&output.stderr).lines().count(), 4);
}

#[test]
fn failed_work_fails_the_process_unless_that_is_allowed() {
    for way in ["exit", "_exit", "exec"] {
        let wild_fence = format!("sdma {way} 5 1000 0 9");
        let output = client("", &wild_fence, 1);
        expect(&output, &output.stderr, &["GPU memory fault", "--allow-faults"]);
        client("--allow-faults", &wild_fence, 0);
    }
}

#[test]
fn no_way_to_open_a_device_gives_a_placeholder() {
    assert_eq!(client("", "open", 0).stdout, b"1 1 1 ");
}
