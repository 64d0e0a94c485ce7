//! One mistake shows at many sites: in an unrolled loop, in each instance of a template, at each use of a value.
//! The findings of one cause are folded into the first.

use std::collections::{HashMap, HashSet};

use twox_hash::XxHash64;
use wavetank_object::short_name;

use crate::name::telling_name;
use crate::{Finding, FindingAccess, FindingSite, PLUGIN_PREFIX};

pub(crate) fn fingerprint(text: &str) -> String {
    format!("{:016x}", XxHash64::oneshot(0, text.as_bytes()))
}

/// The words of a sentence that have no digit, which leaves out addresses, sizes and registers.
fn outline(text: &str) -> String {
    text.split(' ').filter(|word| !word.contains(|letter: char| letter.is_ascii_digit())).collect::<Vec<_>>().join(" ")
}

impl Finding {
    /// Of a finding in a kernel. If one access is the `root` of the matter, the others don't count.
    pub(crate) fn cause_in_kernel(&self, root: Option<usize>) -> String {
        let accesses = root.map_or(&self.accesses[..], |root| &self.accesses[root..=root]);
        let sorted = |describe: fn(&FindingAccess) -> String| {
            let mut all: Vec<String> = accesses.iter().map(describe).collect();
            all.sort();
            all.join("\n\n")
        };
        let (kind, kernel) = (&self.kind, &self.kernel);
        fingerprint(&if kind.starts_with(PLUGIN_PREFIX) {
            self.site()
        } else if accesses.iter().all(|access| !access.source.is_empty()) {
            format!("{kind}\n{}\n{}", short_name(kernel), sorted(|access| access.source.join("\n")))
        } else {
            // Offsets differ between instances, so only what happened is left to compare.
            let summary = if root.is_some() { String::new() } else { outline(&self.summary) };
            format!("{kind}\n{}\n{summary}\n{}", telling_name(kernel), sorted(|access| outline(&access.role)))
        })
    }

    /// Folds the findings of each cause into its first, and keeps the order in which they came.
    pub fn merge(findings: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let (mut merged, mut indices, mut sites) = (Vec::<Self>::new(), HashMap::new(), HashSet::new());
        for mut finding in findings {
            // An earlier release, which may share the report, gives no cause.
            let cause = if finding.cause.is_empty() { finding.site() } else { finding.cause.clone() };
            let index = *indices.entry(cause).or_insert(merged.len());
            let others = std::mem::take(&mut finding.other_sites);
            let is_new_site = sites.insert((index, finding.site()));
            if let Some(first) = merged.get_mut(index) {
                first.count += finding.count;
                for rank in finding.ranks {
                    _ = first.ranks.binary_search(&rank).map_err(|place| first.ranks.insert(place, rank));
                }
                let lines: Vec<_> = finding.source.into_iter().filter(|line| !first.source.contains(line)).collect();
                first.source.extend(lines);
                first
                    .other_sites
                    .extend(is_new_site.then_some(FindingSite { kernel: finding.kernel, accesses: finding.accesses }));
            } else {
                merged.push(finding);
            }
            let first = &mut merged[index];
            let is_new = |it: &FindingSite| sites.insert((index, site_of(&first.kind, &it.kernel, &it.accesses)));
            let others: Vec<_> = others.into_iter().filter(is_new).collect();
            first.other_sites.extend(others);
        }
        merged
    }

    /// Equal for findings of one kernel at the same source lines, or without those, at the same instructions.
    pub(crate) fn site(&self) -> String {
        site_of(&self.kind, &self.kernel, &self.accesses)
    }
}

fn site_of(kind: &str, kernel: &str, accesses: &[FindingAccess]) -> String {
    let place = |access: &FindingAccess| match &access.source[..] {
        [] => access.instruction.clone(),
        lines => lines.join("\n"),
    };
    let mut places: Vec<String> = accesses.iter().map(place).collect();
    places.sort();
    format!("{kind}\n{kernel}\n{}", places.join("\n\n"))
}
