//! The standard input and output, where commands come from and answers go.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

const PROMPT: &str = "(wavetank) ";
const LONGEST_COMMAND: u64 = 1 << 16;

pub struct Console {
    /// Without one, the input is a script.
    editor: Option<DefaultEditor>,
    last_line: String,
}

impl Default for Console {
    fn default() -> Self {
        // Where the answers go to a pipe, the line that is being edited must still go to the terminal.
        let behavior = if io::stdout().is_terminal() { Behavior::Stdio } else { Behavior::PreferTerm };
        // Without bracketed paste, each pasted line is a command.
        let config = Config::builder().auto_add_history(true).bracketed_paste(false).behavior(behavior).build();
        let editor = io::stdin().is_terminal().then(|| DefaultEditor::with_config(config).ok()).flatten();
        Self { editor, last_line: String::new() }
    }
}

impl Console {
    /// The next command; `None` at the end of the input. On a terminal, an empty line repeats the last one.
    pub fn ask(&mut self) -> Option<String> {
        let Some(editor) = &mut self.editor else { return read_from_script() };
        match editor.readline(PROMPT) {
            Ok(line) if line.trim().is_empty() => {}
            Ok(line) => self.last_line = line.trim().into(),
            // Ctrl-C abandons the line.
            Err(ReadlineError::Interrupted) => self.last_line.clear(),
            Err(_) => return None,
        }
        Some(self.last_line.clone())
    }
}

/// Echoes the command, so that the output reads like a session at a terminal.
fn read_from_script() -> Option<String> {
    let mut bytes = Vec::new();
    io::stdin().lock().take(LONGEST_COMMAND).read_until(b'\n', &mut bytes).ok().filter(|&size| size != 0)?;
    let line = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim().to_owned();
    if !line.is_empty() {
        say(&format!("{PROMPT}{line}"));
    }
    Some(line)
}

/// Errors are ignored: whoever was reading may have left, and the kernel's results still matter.
pub fn say(text: &str) {
    if !text.is_empty() {
        _ = writeln!(io::stdout(), "{}", text.trim_end());
    }
}
