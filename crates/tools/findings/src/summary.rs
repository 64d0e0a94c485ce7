//! The list of findings at the end of a command: the program's own, then the known bugs of libraries.

use std::fmt::Write;

use wavetank_object::short_name;

use crate::Finding;
use crate::name::telling_name;

const MOST_LISTED: usize = 20;
/// Generators put all of a kernel's parameters in its name.
const LONGEST_NAME: usize = 100;

/// A count, and a line for each of the first findings.
pub fn summary(findings: &[Finding]) -> String {
    let (known, own): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.known.is_some());
    let plural = |count: usize| if count == 1 { "" } else { "s" };
    let mut text = format!("wavetank: {} finding{}", own.len(), plural(own.len()));
    for finding in own.iter().take(MOST_LISTED) {
        let others = finding.other_sites.len();
        _ = write!(text, "\n{}{}", line(finding), place(finding).map(|it| format!(" at {it}")).unwrap_or_default());
        if others > 0 {
            _ = write!(text, ", and {others} more site{}", plural(others));
        }
        match &finding.ranks[..] {
            [] => {}
            [rank] => _ = write!(text, ", in {rank}"),
            [rank, rest @ ..] => _ = write!(text, ", in {rank} and {} more", rest.len()),
        }
    }
    if own.len() > MOST_LISTED {
        _ = write!(text, "\nand {} more; --report lists them all", own.len() - MOST_LISTED);
    }
    if !known.is_empty() {
        let count = known.len();
        _ = write!(
            text,
            "\nwavetank: {count} known bug{} in libraries, not counted (see --library-bugs)",
            plural(count)
        );
    }
    for (finding, bug) in known.iter().filter_map(|finding| Some((finding, finding.known.as_ref()?))) {
        _ = write!(text, "\n{} of {}: {}", line(finding), bug.library, bug.reason);
    }
    text
}

fn line(finding: &Finding) -> String {
    format!("{:>10} x {} in `{}`", finding.count, finding.kind, clipped(&telling_name(&finding.kernel)))
}

fn clipped(name: &str) -> String {
    name.char_indices().nth(LONGEST_NAME).map_or(name.into(), |(end, _)| format!("{}...", &name[..end]))
}

fn place(finding: &Finding) -> Option<&str> {
    let access = finding.accesses.first()?;
    // The line has given the kernel's name already.
    let offset = access.instruction.strip_prefix(&short_name(&finding.kernel)).filter(|rest| rest.starts_with('+'));
    Some(access.source.last().map(String::as_str).or(offset).unwrap_or(&access.instruction))
}
