//! The summary at the end of a command that has findings.

use std::fmt::Write;

use wavetank_device::Site;
use wavetank_object::short_name;

const MOST_LISTED: usize = 20;

pub fn summary(sites: &[Site]) -> String {
    let mut text = format!("wavetank: {} finding{}\n", sites.len(), if sites.len() == 1 { "" } else { "s" });
    for site in sites.iter().take(MOST_LISTED) {
        let place = site.accesses.first().map(|access| access.source.last().unwrap_or(&access.instruction));
        let place = place.map(|place| format!(" at {place}")).unwrap_or_default();
        _ = writeln!(text, "{:>10} x {} in `{}`{place}", site.count, site.kind, short_name(&site.kernel));
    }
    if sites.len() > MOST_LISTED {
        _ = writeln!(text, "and {} more; --report lists them all", sites.len() - MOST_LISTED);
    }
    text
}
