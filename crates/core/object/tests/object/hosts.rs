//! Host files whose GPU code is in no offload bundle: OpenMP's, and those that refer to kpack archives.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde::Serialize;
use wavetank_object::{Build, File, builds_in, clang};

use crate::{LINKED, compile, error_of};

fn for_target(id: &str) -> Vec<u8> {
    compile(&["--cuda-device-only", "--no-gpu-bundle-output", &format!("--offload-arch={id}")], &[])
}

/// A host object with these sections.
fn host_file(folder: &Path, sections: &[(&str, &[u8])]) -> PathBuf {
    let mut text = String::new();
    for (number, (name, bytes)) in sections.iter().enumerate() {
        fs::write(folder.join(number.to_string()), bytes).unwrap();
        text += &format!(".section {name}\n.balign 8\n.incbin \"{number}\"\n");
    }
    fs::write(folder.join("host.s"), text).unwrap();
    assert!(Command::new(clang().unwrap()).args(["-c", "host.s"]).current_dir(folder).status().unwrap().success());
    folder.join("host.o")
}

fn objects(path: &Path) -> Vec<Vec<u8>> {
    File::open(path).unwrap().code_objects(None).unwrap().iter().map(|object| object.bytes().into()).collect()
}

#[test]
fn openmp_code_is_found_among_other_data() {
    let (folder, other) = (tempfile::tempdir().unwrap(), for_target("gfx942:xnack+"));
    let host_program = fs::read("/bin/sh").unwrap();
    let gcc: &[(&str, &[u8])] = &[(".gnu.offload_funcs", &[0; 8]), (".data", &host_program), (".data", &other)];
    let path = host_file(folder.path(), gcc);
    assert_eq!(objects(&path), [&other[..]]);
    assert_eq!(builds_in(&path, 1).unwrap(), [Build { processor: "gfx942".into(), unmet: None, xnack: Some(true) }]);

    let section = ".llvm.offloading";
    let path =
        host_file(folder.path(), &[(section, &[1; 144]), (section, &LINKED), (section, &[1; 9]), (section, &other)]);
    assert_eq!(objects(&path), [LINKED.clone(), other.clone()]);
    let error = |bytes| error_of(&fs::read(host_file(folder.path(), &[(section, bytes)])).unwrap());
    assert!(error(&other[..other.len() - 8]).contains("truncated or corrupt"));
    assert!(error(b"BC\xc0\xde").contains("has yet to be linked"));
}

/// As `rocm_kpack` writes one, with each member's host file, target and contents.
fn archive(members: &[(&str, &str, &[u8])], is_compressed: bool) -> Vec<u8> {
    type Numbers = BTreeMap<&'static str, usize>;
    #[derive(Default, Serialize)]
    struct Table<'a> {
        compression_scheme: &'a str,
        blobs: Vec<Numbers>,
        zstd_offset: usize,
        toc: BTreeMap<&'a str, BTreeMap<&'a str, Numbers>>,
    }
    let compression_scheme = if is_compressed { "zstd-per-kernel" } else { "none" };
    let mut table = Table { compression_scheme, zstd_offset: 64, ..Table::default() };
    let mut bytes = [&b"KPAK\x01\0\0\0"[..], &[0; 56], &(members.len() as u32).to_le_bytes()].concat();
    for (ordinal, &(host, target, contents)) in members.iter().enumerate() {
        table.toc.entry(host).or_default().insert(target, [("ordinal", ordinal)].into());
        if is_compressed {
            let frame = compress_to_vec(contents, CompressionLevel::Fastest);
            bytes.extend((frame.len() as u32).to_le_bytes().into_iter().chain(frame));
        } else {
            table.blobs.push([("offset", bytes.len()), ("size", contents.len())].into());
            bytes.extend(contents);
        }
    }
    let end = bytes.len() as u64;
    bytes[8..16].copy_from_slice(&end.to_le_bytes());
    [bytes, rmp_serde::to_vec_named(&table).unwrap()].concat()
}

#[test]
fn kpack_archives_open_alone_and_through_their_host_files() {
    #[derive(Serialize)]
    struct Reference {
        kpack_search_paths: [&'static str; 1],
        kernel_name: &'static str,
    }
    let (folder, other) = (tempfile::tempdir().unwrap(), for_target("gfx1100"));
    let reference = Reference { kpack_search_paths: [".kpack/x_@GFXARCH@.kpack"], kernel_name: "lib/libx.so" };
    let host = host_file(folder.path(), &[(".rocm_kpack_ref", &rmp_serde::to_vec_named(&reference).unwrap())]);
    let missing = File::open(&host).err().unwrap().to_string();
    assert!(missing.contains("none at .kpack/x_@GFXARCH@.kpack"), "{missing}");

    let path = |target: &str| folder.path().join(format!(".kpack/x_{target}.kpack"));
    fs::create_dir(folder.path().join(".kpack")).unwrap();
    let units = ["lib/libx.so#0", "lib/libx.so#1", "lib/liby.so#0"].map(|name| (name, "gfx90a", &LINKED[..]));
    let archives = [archive(&units, true), archive(&[("lib/libx.so#0", "gfx1100", &other)], false)];
    fs::write(path("gfx90a"), &archives[0]).unwrap();
    fs::write(path("gfx1100"), &archives[1]).unwrap();
    assert_eq!(objects(&path("gfx90a")), [&LINKED[..]; 3]);
    assert_eq!(objects(&host), [&LINKED[..], &LINKED, &other]);
    for bytes in archives {
        for length in [10, bytes.len() / 2, bytes.len() - 3] {
            assert!(error_of(&bytes[..length]).contains("truncated or corrupt"), "{length}");
        }
    }
}
