//! The bugs that show by ending a dispatch.

use wavetank_device::{Abort, Ending, Running};
use wavetank_findings::{Bug, Party};
use wavetank_machine::{Cause, Denial};

use crate::Kind;

const MOST_WAITING_PLACES: usize = 6;
/// A spinning wave stops at the head of its loop, which compilers often give no line. The body follows it.
const LOOP_REACH: u64 = 64;

/// The bug that the early end of a dispatch amounts to, if any.
pub fn bug_of(running: &Running, ending: &Ending) -> Option<(Kind, Bug)> {
    let (summary, help) = match ending.abort.as_ref()? {
        &Abort::Fault(wave, ref fault) => {
            let Cause::Memory { denial, address, bytes, write, lane } = fault.cause else { return None };
            let mut about = running.explain_denial(denial, address);
            let help = match denial {
                Denial::Unmapped => {
                    "check the index, and that the pointer is to live memory that this GPU can reach".into()
                }
                Denial::PastScratch => about.help.remove(0),
                Denial::ReadOnly | Denial::MisalignedAtomic => return None,
            };
            let role = format!("{bytes}-byte {}", if write { "write" } else { "read" });
            let summary = format!("{role} {}", about.title);
            let party = Party { pc: fault.pc, role, wave, lane, ..Party::default() };
            let bug = Bug { notes: about.notes, ..Kind::OutOfBounds.bug(summary, vec![party], help) };
            return Some((Kind::OutOfBounds, bug));
        }
        Abort::Deadlock => (
            "all waves of a workgroup wait at barriers that none of them can complete",
            "make every wave signal each barrier that another waits for",
        ),
        Abort::Stalled => (
            "every wave waits, and neither a kernel nor the host can end the wait",
            "make sure that whoever is to write the awaited value runs, and doesn't wait for this kernel first",
        ),
        _ => return None,
    };
    let parties = ending.census().into_iter().take(MOST_WAITING_PLACES).map(|(first, count)| {
        let role = format!("{} ({count} wave{})", first.standing.doing(), if count == 1 { "" } else { "s" });
        Party { pc: first.pc, role, wave: first.id, line_reach: LOOP_REACH, ..Party::default() }
    });
    let (total, most) = (running.planned().grid.cluster_count, running.planned().capacity);
    let crowded = (total > most).then(|| format!("the GPU holds at most {most} of the {total} workgroups at once"));
    let bug = Bug { notes: crowded.into_iter().collect(), ..Kind::Deadlock.bug(summary, parties.collect(), help) };
    Some((Kind::Deadlock, bug))
}
