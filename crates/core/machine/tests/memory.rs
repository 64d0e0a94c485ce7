//! Guest memory.
#![allow(unsafe_code, reason = "the tests provide guest memory")]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use wavetank_machine::{Denial, Mapping, Memory};

/// 64 bytes that can be written, then 64 that can't, and the address of the first.
fn memory() -> (Memory, u64) {
    let (memory, start) = (Memory::default(), Vec::leak(vec![0u64; 16]).as_mut_ptr() as u64);
    for (offset, writable) in [(0, true), (64, false)] {
        // SAFETY: the storage is never freed, and only the mappings reach it.
        unsafe { memory.map(Mapping { range: start + offset..start + offset + 64, writable, label: String::new() }) };
    }
    (memory, start)
}

#[test]
fn an_access_is_allowed_only_if_all_of_it_is() {
    let (memory, start) = memory();
    let pinned = memory.pin();
    assert_eq!(pinned.write(start + 57, &[7; 8]), Err(Denial::ReadOnly));
    assert_eq!(pinned.write(start + 61, &[1, 2, 3]), Ok(()));
    let mut bytes = [9; 8];
    assert_eq!((pinned.read(start + 59, &mut bytes), bytes), (Ok(()), [0, 0, 1, 2, 3, 0, 0, 0]));
    for address in [start - 1, start + 121, u64::MAX - 3] {
        assert_eq!(pinned.read(address, &mut bytes), Err(Denial::Unmapped));
    }
    assert_eq!(pinned.update(start + 4, 8, |old| old), Err(Denial::MisalignedAtomic));
}

#[test]
fn unmapping_the_middle_leaves_both_ends() {
    let (memory, start) = memory();
    let before = memory.pin().generation();
    memory.unmap(start + 32..start + 96);
    let pinned = memory.pin();
    let left: Vec<_> =
        pinned.mappings().map(|it| (it.range.start - start, it.range.end - start, it.writable)).collect();
    assert_eq!(left, [(0, 32, true), (96, 128, false)]);
    assert_ne!(pinned.generation(), before);
}

#[test]
fn code_is_a_copy_that_ends_with_its_mapping() {
    let (memory, start) = memory();
    let pinned = memory.pin();
    let code = pinned.code(start + 60, 100);
    pinned.write(start + 60, &[1; 4]).unwrap();
    assert_eq!(
        (code, pinned.code(start + 60, 2), pinned.code(start + 128, 4)),
        (Some(vec![0; 4]), Some(vec![1; 2]), None)
    );
}

#[test]
fn aligned_words_are_never_torn() {
    let ((memory, start), is_done) = (memory(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..200_000u32).for_each(|round| memory.pin().write(start, &[round as u8; 8]).unwrap());
            is_done.store(true, Relaxed);
        });
        while !is_done.load(Relaxed) {
            let mut bytes = [0; 8];
            memory.pin().read(start, &mut bytes).unwrap();
            assert_eq!(bytes, [bytes[0]; 8]);
        }
    });
}

#[test]
fn only_its_owner_changes_an_owned_mapping() {
    let (memory, start) = memory();
    let mapping = |range: std::ops::Range<u64>, label: &str| Mapping {
        range: start + range.start..start + range.end,
        writable: true,
        label: label.into(),
    };
    let all = || memory.pin().mappings().cloned().collect::<Vec<_>>();
    // SAFETY: as in `memory`.
    unsafe {
        memory.map_owned(mapping(32..96, "owned"));
        memory.map(mapping(0..128, "around"));
    }
    assert_eq!(all(), [mapping(0..32, "around"), mapping(32..96, "owned"), mapping(96..128, "around")]);
    memory.unmap(start + 40..start + 50);
    memory.unmap(start..start + 128);
    assert_eq!(all(), [mapping(32..96, "owned")]);
    memory.unmap_owned(start + 32..start + 96);
    assert_eq!(all(), []);
}
