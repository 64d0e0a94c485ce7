//! Building C and assembly text for RV64GC.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::{cached_file, run, work_folder};

pub const LINUX: &str = "--target=riscv64-linux-gnu -static -lm";
pub const BARE_METAL: &str = "--target=riscv64-unknown-elf -mcmodel=medany -nostdlib -Wl,--image-base=0x80000000";

/// The file that clang makes of a source. It tells the language from `name`.
pub fn build(name: &str, source: &str, flags: &str) -> Result<PathBuf> {
    cached_file((name, source, flags), |built| {
        let folder = work_folder()?;
        fs::write(folder.path().join(name), source)?;
        let mut clang = Command::new("clang-22");
        clang.current_dir(&folder).args([name, "-march=rv64gc", "-fuse-ld=lld", "-w"]).args(flags.split_whitespace());
        run(clang.arg("-o").arg(built)).map(drop)
    })
}
