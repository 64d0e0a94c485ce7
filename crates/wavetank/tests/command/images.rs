//! HIP's arrays and textures under the host's own runtime. The program compares them with a reference on the host.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::hip::build;
use crate::workshop::Workshop;

static TEXTURES: LazyLock<PathBuf> = LazyLock::new(|| {
    // The build is kept by its flags and source, which leave the header out.
    let reference = fs::read("tests/clients/images/reference.h").unwrap();
    let version = format!("-DREFERENCE={}", reference.iter().fold(0u32, |sum, &it| sum.rotate_left(5) ^ u32::from(it)));
    build("tests/clients/images/textures.hip", &["-O1", "--offload-arch=gfx90a", "--offload-arch=gfx1030", &version])
});

/// `trials` may be followed by a seed.
fn pass(workshop: &Workshop, flags: &str, trials: &str) {
    let program = TEXTURES.display();
    workshop.run(&format!("run --timeout 60 {flags} -- {program} {trials}"), 0).has(&["are right"]);
}

#[test]
fn random_textures_match_the_specification_on_both_engines() {
    let workshop = Workshop::new();
    pass(&workshop, "--gpu gfx90a", "56");
    pass(&workshop, "--gpu gfx1030", "56 100");
    pass(&workshop, "--gpu gfx1030 --engine interp", "14 200");
}

#[test]
fn the_checker_finds_nothing_in_them() {
    pass(&Workshop::new(), "--gpu gfx90a --check", "14 300");
}

#[test]
fn a_capture_holds_the_array_that_a_descriptor_names() {
    let workshop = Workshop::new();
    pass(&workshop, "--gpu gfx1030 --capture kept", "1 2");
    workshop.run("replay kept", 0).has(&["the results equal the recorded ones"]);
}
