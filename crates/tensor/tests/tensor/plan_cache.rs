//! The plan cache's file.

use std::fs;
use std::path::Path;

use wavetank_tensor::{Kind, PlanCache, Target};

use crate::lowering::operation;

const VERSION_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-1.plans");

#[test]
fn a_file_of_version_1_is_read_and_written_back_unchanged() {
    let cache = PlanCache::read(Path::new(VERSION_1)).unwrap();
    assert_eq!((cache.capacity(), cache.keys().len()), (7, 2));
    let copy = tempfile::NamedTempFile::new().unwrap();
    cache.write(copy.path()).unwrap();
    assert_eq!(fs::read(copy.path()).unwrap(), fs::read(VERSION_1).unwrap());
}

#[test]
fn its_keys_and_ids_keep_their_meaning() {
    let transposition = operation(Kind::Elementwise(Vec::new()), "ab,ba", &[40, 50]);
    let cache = PlanCache::read(Path::new(VERSION_1)).unwrap();
    assert!(cache.keys().next().unwrap().ends_with(&format!("2 candidates, {transposition}")));
    let ids: Vec<u64> = transposition.candidates(&Target::new("gfx90a")).unwrap().iter().map(|it| it.id()).collect();
    assert_eq!(ids, [101, 1]);
}

#[test]
fn a_later_version_is_refused_by_number() {
    let (mut bytes, file) = (fs::read(VERSION_1).unwrap(), tempfile::NamedTempFile::new().unwrap());
    bytes[8] = 2;
    fs::write(&file, bytes).unwrap();
    assert!(PlanCache::read(file.path()).unwrap_err().to_string().contains("format version 2"));
}
