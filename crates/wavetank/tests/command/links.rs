//! The relative links of the README, the changelog and the manual.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = "../..";

fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            pages.extend(pages_under(&path));
        } else if path.extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
    pages
}

/// The text that isn't between a pair of `delimiter`s.
fn outside(text: &str, delimiter: &str) -> String {
    text.split(delimiter).step_by(2).collect()
}

/// A page without its blocks of code.
fn prose(page: &Path) -> String {
    outside(&fs::read_to_string(page).unwrap(), "```")
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    title.chars().filter(|&letter| letter.is_alphanumeric() || letter == '-' || letter == '_').collect()
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
    let is_wanted = |line: &str| line.starts_with('#') && anchor(line) == wanted;
    target.exists() && (wanted.is_empty() || prose(&target).lines().any(is_wanted))
}

#[test]
fn every_link_and_anchor_resolves() {
    let mut pages = pages_under(&Path::new(ROOT).join("docs"));
    pages.extend(["README.md", "CHANGELOG.md"].map(|name| Path::new(ROOT).join(name)));
    let mut checked = 0;
    let mut broken = Vec::new();
    for page in &pages {
        for rest in outside(&prose(page), "`").split("](").skip(1) {
            let (link, _) = rest.split_once(')').expect("a link ends in a parenthesis");
            if !link.contains("://") {
                checked += 1;
                if !resolves(page, link) {
                    broken.push(format!("{}: {link}", page.display()));
                }
            }
        }
    }
    assert!(checked >= pages.len(), "only {checked} links were found");
    assert!(broken.is_empty(), "these lead nowhere: {broken:#?}");
}
