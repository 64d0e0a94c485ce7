//! `--engine cuda` where there is no NVIDIA GPU to use.

use std::process::Command;

/// What a command line says, which must be refused as bad usage.
fn refusal(line: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wavetank"));
    let output = command.args(line.split(' ')).env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{line}");
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn a_missing_driver_or_gpu_is_named_before_the_program_starts() {
    let message = refusal("run --engine cuda -- true");
    assert!(message.contains("NVIDIA") && message.contains("leave --engine out"), "{message}");
}

#[test]
fn tools_that_need_the_cpu_are_refused_by_name() {
    for flag in ["--check", "--poison", "--shuffle=1"] {
        let message = refusal(&format!("run --engine cuda {flag} -- true"));
        assert!(message.contains(&format!("{} works only on the CPU", flag.trim_end_matches("=1"))), "{message}");
    }
}
