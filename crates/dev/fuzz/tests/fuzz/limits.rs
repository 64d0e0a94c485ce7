//! Small files that ask for a great deal, which chance would hardly ever make.

use std::fs;

use wavetank_device::Gpu;
use wavetank_fuzz::PARSERS;
use wavetank_object::{CodeObject, File, demangle};

fn npy_error(text: &str) -> String {
    let file = [b"\x93NUMPY\x02\x00", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat();
    wavetank_npy::parse(&file).unwrap_err().to_string()
}

#[test]
fn npy_headers_are_bounded() {
    let shaped = |shape: &str| npy_error(&format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape})}}"));
    assert!(shaped(&"4294967296, ".repeat(3)).contains("larger than any memory"));
    assert!(shaped(&"1, ".repeat(10_000)).contains("64 dimensions"));
    assert!(npy_error(&"{".repeat(100)).contains("8 deep"));
    assert!(npy_error(&"(')))', ".repeat(100)).contains("8 deep"));
    let huge = wavetank_npy::parse(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{").unwrap_err();
    assert!(huge.to_string().contains("the limit is 100000"));
}

#[test]
fn oversized_files_are_refused_unread() {
    let folder = tempfile::tempdir().unwrap();
    let sparse = |name: &str, start: &[u8], size: u64| {
        let path = folder.path().join(name);
        fs::write(&path, start).unwrap();
        fs::File::options().write(true).open(&path).unwrap().set_len(size).unwrap();
        path
    };
    let error_of = |path: std::path::PathBuf| File::open(&path).err().unwrap().to_string();
    let object = &(PARSERS[0].seeds)()[0];
    assert!(error_of(sparse("object", object, 5 << 30)).contains("the limit is 4 GiB"));
    let bomb = [&b"CCOB\x03\0\x01\0"[..], &64u64.to_le_bytes(), &(1u64 << 50).to_le_bytes()].concat();
    assert!(error_of(sparse("bundle", &bomb, 64)).contains("the limit is 64 GiB"));
    let gpu = Gpu::find(sparse("gpu.toml", b"base = 'mi210'", 5 << 30).to_str().unwrap());
    assert!(gpu.unwrap_err().to_string().contains("over 1 MiB"));

    // A hundred more section headers, each of which names the whole file.
    let (mut crowded, count) = (object.clone(), object[0x3c]);
    let header = [&[0; 4][..], &1u32.to_le_bytes(), &[0; 24], &(object.len() as u64).to_le_bytes(), &[0; 24]].concat();
    crowded.extend(header.repeat(100));
    crowded[0x3c] = count + 100;
    assert!(CodeObject::parse(crowded).unwrap_err().to_string().contains("sections overlap"));
}

#[test]
fn a_name_that_doubles_thirty_times_stays_mangled() {
    // f(A<int, int>, A<that, that>, ...), where each parameter refers twice to the one before.
    let name = |count: u32| {
        let digit = |level| char::from_digit(level, 36).unwrap().to_ascii_uppercase();
        let parameters: String = (0..count).map(|level| format!("S_IS{0}_S{0}_E", digit(level))).collect();
        format!("_Z1f1AIiiE{parameters}")
    };
    assert_eq!(demangle(&name(1)), "f(A<int, int>, A<A<int, int>, A<int, int> >)");
    assert_eq!(demangle(&name(30)), name(30));
}
