//! `wavetank run` as a command: what it passes through, what it refuses, and what it leaves behind.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

pub const WAVETANK: &str = env!("CARGO_BIN_EXE_wavetank");

pub fn run(flags: &str) -> Command {
    let mut command = Command::new(WAVETANK);
    command.arg("run").args(flags.split_whitespace()).arg("--");
    command
}

fn shell(flags: &str, script: &str) -> Command {
    let mut command = run(flags);
    command.args(["sh", "-c", script]);
    command
}

/// Checks that the output of a command has all the parts.
#[track_caller]
pub fn expect(output: &Output, stream: &[u8], parts: &[&str]) {
    let text = String::from_utf8_lossy(stream);
    assert!(parts.iter().all(|part| text.contains(part)), "wanted {parts:?} in {output:#?}");
}

#[track_caller]
fn printed(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:#?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Starts a command, and returns once it has printed a line.
pub fn started(command: &mut Command) -> Child {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

pub fn send(signal: &str, child: &Child) {
    assert!(Command::new("sh").arg("-c").arg(format!("kill -{signal} {}", child.id())).status().unwrap().success());
}

#[test]
fn streams_arguments_and_status_pass_through() {
    let mut command = shell("", r#"cat; printf '%s|' "$0" "$@" >&2; exit 42"#);
    command.args(["two words", "--gpu", ""]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"in\xff").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(42));
    assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"in\xff"[..], &b"two words|--gpu||"[..]));
}

#[test]
fn signals_pass_both_ways() {
    assert_eq!(shell("", "kill -USR1 $$").status().unwrap().signal(), Some(libc::SIGUSR1));
    let mut child = started(&mut shell("", "trap 'exit 5' TERM; echo; while :; do sleep 0.01; done"));
    send("TERM", &child);
    assert_eq!(child.wait().unwrap().code(), Some(5));
}

#[test]
fn nothing_is_left_behind() {
    let folder = tempfile::Builder::new().prefix("with space:").tempdir().unwrap();
    let entries = || fs::read_dir(folder.path()).unwrap().count();
    let crashed = shell("", "ulimit -c 0; test -c /dev/kfd && kill -SEGV $$").env("TMPDIR", folder.path()).status();
    assert_eq!((crashed.unwrap().signal(), entries()), (Some(libc::SIGSEGV), 0));

    let mut child = started(shell("", "echo; read line").env("TMPDIR", folder.path()));
    assert_eq!(entries(), 1);
    child.kill().unwrap();
    // The output ends when the program has died too.
    child.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
    child.wait().unwrap();
    let mut naps = (0..2000).inspect(|_| std::thread::sleep(Duration::from_millis(5)));
    assert!(naps.any(|_| entries() == 0));
}

#[test]
fn children_see_the_gpus() {
    let script = "cat /sys/class/kfd/kfd/topology/nodes/2/name; ls /dev/dri; cat /sys/class/drm/card1/device/vendor";
    let wanted = "gfx942\ncard0\ncard1\nrenderD128\nrenderD129\n0x1002\n";
    assert_eq!(printed(shell("--gpu MI300X --gpus 2", script)), wanted);
    assert!(printed(shell("--gpus 2", script)).starts_with("gfx90a\n"));
    assert_eq!(printed(shell("", "stat -c '%A %t:%T' /dev/dri/renderD128")), "crw-rw-rw- e2:80\n");
}

#[test]
fn an_inner_run_inherits_what_it_leaves_open() {
    let name = "/sys/class/kfd/kfd/topology/nodes/3/name";
    let script = format!(r#""$0" run -- cat {name}; "$0" run --gpu gfx908 -- cat {name}"#);
    let mut command = shell("--gpu gfx1100 --gpus 3", &script);
    command.arg(WAVETANK);
    assert_eq!(printed(command), "gfx1100\ngfx908\n");
}

#[test]
fn only_opening_a_gpu_loads_the_driver() {
    let count = "grep -c '/wavetank$' /proc/$$/maps | sed 's/[1-9].*/some/'";
    assert_eq!(printed(shell("", &format!("{count}; exec 7<>/dev/kfd; {count}"))), "0\nsome\n");
}

#[test]
fn wrong_input_gets_one_message() {
    let folder = tempfile::tempdir().unwrap();
    let files: [(&str, &[u8], u32); 5] = [
        ("a.hip", b"int main() {}", 0o644),
        ("a.bundle", b"__CLANG_OFFLOAD_BUNDLE__", 0o755),
        ("junk", b"MZ\0\0", 0o755),
        ("crlf", b"#!/bin/sh\r\n", 0o755),
        ("plain", b"#!/bin/sh\n", 0o644),
    ];
    for (name, bytes, mode) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
        fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    for (flags, program, message) in [
        ("", "./missing", "No such file"),
        ("", "missing", "no program `missing` on PATH"),
        ("", "crlf", "write `./crlf`"),
        ("", "/", "it is a folder"),
        ("", "a.hip", "hipcc"),
        ("", "./a.bundle", "wavetank launch"),
        ("", "./junk", "not a Linux program"),
        ("", "./plain", "chmod +x"),
        ("--gpu gfx1", "true", "wavetank gpus"),
        ("--gpus 9", "true", "from 1 to 8"),
    ] {
        let output = run(flags).arg(program).current_dir(folder.path()).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{output:#?}");
        expect(&output, &output.stderr, &[message]);
    }
}

/// What a program finds in one variable, when the user's environment is `given`.
fn variable(name: &str, given: &[(&str, &str)]) -> String {
    let mut command = shell("", &format!("printf %s \"${name}\""));
    wavetank_test_support::stdout_of(command.env_remove(name).envs(given.iter().copied()))
}

#[test]
fn tuning_is_switched_off_unless_the_user_has_chosen() {
    assert_eq!(variable("MIOPEN_FIND_MODE", &[]), "FAST");
    assert_eq!(variable("MIOPEN_FIND_MODE", &[("MIOPEN_FIND_MODE", "NORMAL")]), "NORMAL");
    assert_eq!(variable("XLA_FLAGS", &[]), "--xla_gpu_autotune_level=0");
    let flags = |given| variable("XLA_FLAGS", &[("XLA_FLAGS", given)]);
    assert_eq!(flags("--xla_dump_to=d"), "--xla_dump_to=d --xla_gpu_autotune_level=0");
    for kept in ["--xla_dump_to=d --xla_gpu_autotune_level=4", "flags.txt"] {
        assert_eq!(flags(kept), kept);
    }
}

#[test]
fn what_autotuners_store_is_kept_apart() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().canonicalize().unwrap().into_os_string().into_string().unwrap();
    let place = |name, cache| variable(name, &[("WAVETANK_CACHE_DIR", cache), ("TMPDIR", &folder)]);
    let (cache, scratch) = (format!("{folder}/cache"), format!("{folder}/wavetank-"));
    assert_eq!(place("TRITON_CACHE_DIR", &cache), format!("{cache}/triton"));
    // Triton fails if it can't write to its cache.
    for (name, cache) in [("MIOPEN_USER_DB_PATH", &*cache), ("TRITON_CACHE_DIR", ""), ("TRITON_CACHE_DIR", "/dev/null")]
    {
        assert!(place(name, cache).starts_with(&scratch), "{name} with the cache in '{cache}'");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}
