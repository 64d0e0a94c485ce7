//! Long assembly text is assembled once, but never stale.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

#[test]
fn long_text_is_kept_until_it_changes_unless_it_includes_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("clang"), "#!/bin/sh\nprintf x >> runs\nexec clang-22 \"$@\"\n").unwrap();
    fs::set_permissions(path("clang"), fs::Permissions::from_mode(0o755)).unwrap();
    // Gives the number of clang's runs so far.
    let disassemble = |line: &str, expected: &str| {
        let padding = "// padding\n".repeat(7000);
        let text = format!(".amdgcn_target \"amdgcn-amd-amdhsa--gfx90a\"\n{padding}start:\n{line}\n");
        fs::write(path("kernel.s"), text).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_wavetank"));
        command.env("WAVETANK_CLANG", path("clang")).env("WAVETANK_CACHE_DIR", path("cache"));
        let output = command.current_dir(&folder).args(["disasm", "kernel.s"]).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(expected), "{output:?}");
        fs::read(path("runs")).unwrap().len()
    };
    assert_eq!(["s_nop 1", "s_nop 1", "s_nop 2", "s_nop 1"].map(|line| disassemble(line, line)), [1, 1, 2, 2]);
    for (line, runs) in [("s_nop 3", 3), ("s_nop 4", 4)] {
        fs::write(path("part.s"), format!("{line}\n")).unwrap();
        assert_eq!(disassemble(".include \"part.s\"", line), runs);
    }
}
