//! Runs `llvm-mc-22` on many instructions at once.

use std::fmt::Write;
use std::process::{Command, Stdio};

use wavetank_isa::{Target, WaveSize};

/// `s_movk_i32 ttmp15, INDEX` follows each instruction, to tell which ones came through whole.
const MARKER: u32 = 0xb07b_0000;
const MARKER_TEXT: &str = "s_movk_i32 ttmp15, 0x";
const BATCH: usize = 1 << 16;

pub fn looks_like_marker(words: &[u32]) -> bool {
    words.iter().any(|word| word & 0xffff_0000 == MARKER)
}

#[derive(Clone, Copy, Debug)]
pub struct LlvmMc {
    pub target: Target,
    pub wave_size: WaveSize,
    pub real_true16: bool,
}

impl LlvmMc {
    pub fn new(target: Target, wave_size: WaveSize) -> LlvmMc {
        LlvmMc { target, wave_size, real_true16: false }
    }

    /// The text of each encoding that LLVM takes for one instruction of exactly that length.
    pub fn disassemble(self, encodings: &[Vec<u32>]) -> Vec<Option<String>> {
        let mut input = String::new();
        for (index, words) in encodings.iter().take(BATCH).enumerate() {
            // A warning repeats its line, a character at a time, so the line that it points to is kept short.
            let mut separator = '\n';
            input.push('[');
            for byte in words.iter().chain(&[MARKER | index as u32]).flat_map(|word| word.to_le_bytes()) {
                write!(input, "{byte}{}", std::mem::replace(&mut separator, ' ')).unwrap();
            }
            input.push_str("]\n");
        }
        match (encodings.len() <= BATCH).then(|| self.run("--disassemble", &input, encodings.len())).flatten() {
            Some(texts) => texts,
            // LLVM crashes on a few reserved values.
            None if encodings.len() == 1 => vec![None],
            None => encodings.chunks(encodings.len().div_ceil(4)).flat_map(|part| self.disassemble(part)).collect(),
        }
    }

    /// The encoding of each line that assembles.
    pub fn assemble(self, lines: &[&str]) -> Vec<Option<Vec<u32>>> {
        if lines.is_empty() {
            return Vec::new();
        }
        assert!(lines.len() <= BATCH);
        let mut input = String::new();
        for (index, line) in lines.iter().enumerate() {
            writeln!(input, "{line}\n{MARKER_TEXT}{index:x}").unwrap();
        }
        let Some(outputs) = self.run("--show-encoding", &input, lines.len()) else {
            let parts = lines.chunks(lines.len().div_ceil(4)).flat_map(|part| self.assemble(part));
            return if lines.len() == 1 { vec![None] } else { parts.collect() };
        };
        let words = |line: String| {
            let list = line.split_once("encoding: [")?.1.strip_suffix(']')?.split(',');
            let bytes: Option<Vec<u8>> = list.map(|byte| u8::from_str_radix(byte.get(2..)?, 16).ok()).collect();
            Some(bytes?.as_chunks().0.iter().map(|chunk| u32::from_le_bytes(*chunk)).collect())
        };
        outputs.into_iter().map(|line| line.and_then(words)).collect()
    }

    /// The line before each marker; `None` if LLVM crashed.
    fn run(self, action: &str, input: &str, count: usize) -> Option<Vec<Option<String>>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, input).unwrap();
        let true16 = if self.real_true16 { ",+real-true16" } else { "" };
        let output = Command::new("llvm-mc-22")
            .args(["--triple=amdgcn-amd-amdhsa", action, &format!("--mcpu={}", self.target)])
            .arg(format!("--mattr=+wavefrontsize{}{true16}", self.wave_size.lanes()))
            .arg(file.path())
            .env("LLVM_DISABLE_SYMBOLIZATION", "1")
            .stderr(Stdio::null())
            .output()
            .expect("llvm-mc-22 is needed; Debian's llvm-22 has it");
        output.status.code()?;
        let (mut lines, mut previous) = (vec![None; count], None);
        for line in String::from_utf8_lossy(&output.stdout).lines().map(str::trim) {
            match line.strip_prefix(MARKER_TEXT).and_then(|rest| rest.split(' ').next()) {
                Some(index) => lines[usize::from_str_radix(index, 16).unwrap()] = previous.take().map(str::to_owned),
                None if line.starts_with(['.', ';']) || line.is_empty() => {}
                None => previous = Some(line),
            }
        }
        Some(lines)
    }
}
