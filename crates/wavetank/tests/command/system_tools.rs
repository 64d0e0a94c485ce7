//! The GPU as the system shows it: in folders, to `lspci`, and to the tools that watch its use.

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::packets::compile;
use crate::run::{expect, run};

static HOLD_MEMORY: LazyLock<PathBuf> = LazyLock::new(|| compile("hold_memory"));

/// Runs a script, in which `$0` is the program that holds memory.
#[track_caller]
fn printed(flags: &str, script: &str) -> String {
    let output = run(flags).args(["sh", "-c", script]).arg(&*HOLD_MEMORY).output().unwrap();
    assert!(output.status.success(), "{output:#?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn no_way_to_a_file_goes_around_the_driver() {
    let program = compile("paths");
    for flags in ["", "--check"] {
        let output = run(flags).arg(&program).output().unwrap();
        assert!(output.status.success(), "{output:#?}");
    }
    let script = "find /dev -maxdepth 2 -type c -name 'renderD*'; cd /sys/class/drm/card0/device; cat vendor";
    assert_eq!(printed("", script), "/dev/dri/renderD128\n0x1002\n");
}

#[test]
fn memory_use_covers_the_living_processes() {
    let show = "cat /sys/class/drm/card0/device/mem_info_vram_used /sys/class/drm/card0/device/mem_info_gtt_used; \
                cat /sys/class/kfd/kfd/proc/*/vram_* 2>&- | sort -n";
    let script = format!(r#""$0" 1 "$0" 2 sh -c '{show}'; "$0" 4 sh -c 'kill -9 $PPID'; {show}"#);
    assert_eq!(printed("", &script), "3145728\n8192\n1048576\n2097152\n0\n0\n");
    let script =
        r#""$0" 5 sh -c 'test $(ls /sys/class/kfd/kfd/proc) = $PPID && grep -h ^drm-[pm] /proc/$PPID/fdinfo/*'"#;
    let wanted = "drm-pdev: 0a3d:01:00.0 drm-memory-vram: 5120 KiB drm-memory-gtt: 4 KiB drm-memory-cpu: 0 KiB";
    assert_eq!(Vec::from_iter(printed("", script).split_whitespace()).join(" "), wanted);
}

#[test]
fn processes_share_a_gpus_memory() {
    // It has 8192 MiB.
    let script = r#""$0" 5000 "$0" 3000; "$0" 5000 sh -c '"$0" 4000; echo $?' "$0"; "$0" 4000"#;
    assert_eq!(printed("--gpu rx7600", script), "192 left\n3\n4192 left\n");
}

#[test]
#[ignore = "needs root"]
fn children_of_another_user_or_pid_namespace_count_too() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::chown(&folder, Some(65534), None).unwrap();
    let [wavetank, hold] = ["wavetank", "hold"].map(|name| folder.path().join(name));
    std::fs::copy(crate::run::WAVETANK, &wavetank).and(std::fs::copy(&*HOLD_MEMORY, &hold)).unwrap();
    let command = "run ./hold 1 unshare --pid --fork --mount-proc setpriv --reuid=65534 ./hold 2 sh -c";
    let script = "cat /sys/class/drm/card0/device/mem_info_vram_used; ls /sys/class/kfd/kfd/proc";
    let output = std::process::Command::new(wavetank)
        .args(command.split(' '))
        .arg(script)
        .current_dir(&folder)
        .output()
        .unwrap();
    assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"3145728\n1\n"[..], &b""[..]), "{output:#?}");
}

#[test]
#[ignore = "needs pciutils, hwloc, rocm-smi and amd-smi"]
fn the_systems_own_tools_see_the_gpu() {
    for (command, parts) in [
        ("lspci -vvnk -d 1002:", &["0a3d:01:00.0 0380: 1002:74a1", "Width x16", "driver in use: amdgpu"][..]),
        ("lstopo-no-graphics", &["PCI 0a3d:01:00.0 (Display)"]),
        ("rocm-smi --showmeminfo vram --showpids", &["Used Memory (B): 2147483648", "\t2147483648\t"]),
        ("amd-smi", &["2048/196608 MB", "hold_memory"]),
    ] {
        let output = run("--gpu mi300x").arg(&*HOLD_MEMORY).arg("2048").args(command.split(' ')).output().unwrap();
        expect(&output, &output.stdout, parts);
    }
}
