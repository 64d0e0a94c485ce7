//! Shell completions and the man page. Both come from the command line's own definition, so neither can fall behind.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::Command;

/// What the flags' own help doesn't say.
const LAST_SECTIONS: &str = r#".SH "EXIT STATUS"
.TP
1
The kernel of \fBlaunch\fR or \fBreplay\fR faulted or timed out.
.TP
2
Bad usage or input.
.TP
3
The results of \fBreplay\fR differ from the recorded ones.
.TP
66
\fB\-\-check\fR has findings.
.PP
Otherwise \fBrun\fR ends as its program did.
.SH ENVIRONMENT
.TP
WAVETANK_CLANG
The clang that assembles text. The default is the newest \fBclang\fR or \fBclang\-N\fR on PATH.
"#;

/// The arguments of `wavetank completions`.
#[derive(clap::Args)]
pub struct CompletionArgs {
    /// The shell that is to load them
    shell: Shell,
}

/// Prints a completion script.
pub fn completions(CompletionArgs { shell }: CompletionArgs) -> Result<ExitCode> {
    // The generator panics if it can't write, as into a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "wavetank", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// Prints one page, with a section for each subcommand.
pub fn man() -> Result<ExitCode> {
    let mut root = Command::command().disable_help_subcommand(true);
    root.build();
    let (whole, mut page) = (Man::new(root.clone()), Vec::new());
    whole.render_title(&mut page)?;
    whole.render_name_section(&mut page)?;
    whole.render_synopsis_section(&mut page)?;
    for command in root.get_subcommands() {
        writeln!(page, ".SH \"WAVETANK {}\"", command.get_name().to_uppercase())?;
        let (part, mut text) = (Man::new(command.clone()), Vec::new());
        part.render_description_section(&mut text)?;
        part.render_synopsis_section(&mut text)?;
        part.render_options_section(&mut text)?;
        page.extend(String::from_utf8(text)?.replace(".SH ", ".SS ").bytes());
        if let Some(more) = command.get_after_help() {
            let lines: String =
                more.to_string().replace('\\', "\\e").lines().map(|line| format!("\\&{line}\n")).collect();
            write!(page, ".PP\n.nf\n{lines}.fi\n")?;
        }
    }
    page.extend(LAST_SECTIONS.bytes());
    io::stdout().write_all(&page)?;
    Ok(ExitCode::SUCCESS)
}
