use std::io::Write;
use std::sync::LazyLock;

use crate::{compile, error_of, open};

const TWO_TARGETS: [&str; 4] =
    ["--offload-arch=gfx1100", "--offload-arch=gfx90a:xnack+", "--offload-arch=gfx90a:xnack-", "--cuda-device-only"];

static PLAIN: LazyLock<Vec<u8>> = LazyLock::new(|| compile(&TWO_TARGETS, &[]));

fn targets(bytes: &[u8]) -> Vec<&'static str> {
    let mut names: Vec<_> = open(bytes).unwrap().iter().map(|object| object.target().name()).collect();
    names.sort();
    names
}

/// The first header version, which today's bundler no longer writes, around zlib.
fn first_version(plain: &[u8]) -> Vec<u8> {
    let header = [&b"CCOB\x01\0\0\0"[..], &(plain.len() as u32).to_le_bytes(), &[0; 8]].concat();
    let mut encoder = flate2::write::ZlibEncoder::new(header, flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn plain_and_compressed_bundles_back_to_back() {
    let mut bundles = vec![first_version(&PLAIN), PLAIN.clone()];
    for version in ["2", "3"] {
        let flags = [&TWO_TARGETS[..], &["--offload-compress"]].concat();
        bundles.push(compile(&flags, &[("COMPRESSED_BUNDLE_FORMAT_VERSION", version)]));
        assert!(bundles.last().unwrap().starts_with(b"CCOB"));
    }
    for bundle in &bundles {
        assert_eq!(targets(bundle), ["gfx1100", "gfx90a"]);
        for length in [30, bundle.len() / 2, bundle.len() - 10] {
            assert!(error_of(&bundle[..length]).contains("truncated or corrupt"), "{length}");
        }
    }
    assert_eq!(targets(&bundles.join(&[0; 100][..])).len(), 8);
}

#[test]
fn host_files_give_their_gpu_code() {
    assert_eq!(targets(&compile(&["--offload-arch=gfx1201", "--no-offload-new-driver"], &[])), ["gfx1201"]);
    assert!(error_of(&std::fs::read("/bin/sh").unwrap()).contains("no GPU code"));
}

#[test]
fn an_unknown_target_is_named() {
    assert!(error_of(&compile(&["--offload-arch=gfx803", "--cuda-device-only"], &[])).contains("only for gfx803"));
}
