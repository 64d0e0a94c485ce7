//! Naming and describing GPUs.

use wavetank_device::Gpu;
use wavetank_isa::Target;

#[test]
fn every_target_has_a_gpu_and_every_family_a_named_one() {
    for target in Target::all() {
        let gpu = Gpu::find(target.name()).unwrap();
        assert!(target.runs_on(gpu.target));
        assert_eq!(Gpu::from_toml(&gpu.to_toml()).unwrap(), gpu);
        assert!(Gpu::built_in().iter().any(|gpu| gpu.target.family() == target.family()));
    }
}

#[test]
fn names_match_in_any_case() {
    for name in ["MI300X", "Gfx942", "gfx942:sramecc+:xnack-", "amd instinct mi300x"] {
        assert_eq!(Gpu::find(name).unwrap().pci_id, 0x74a1);
    }
    assert!(Gpu::find("h100").unwrap_err().to_string().contains("wavetank gpus"));
}

#[test]
fn a_file_changes_only_what_it_names() {
    let gpu = Gpu::from_toml("\u{feff}base = \"mi210\"\r\ncompute_units = 4\r\n").unwrap();
    assert_eq!(gpu, Gpu { compute_units: 4, ..Gpu::find("mi210").unwrap() });
    let cases =
        [("", "target ="), ("target = 'gfx90a'\ncus = 4", "`cus`"), ("base = 'mi210'\ndies = 0", "`dies` is 0")];
    for (text, cause) in cases {
        assert!(Gpu::from_toml(text).unwrap_err().to_string().contains(cause), "{text}");
    }
}

#[test]
fn apus_are_integrated() {
    let is_integrated = |name| Gpu::find(name).unwrap().integrated;
    assert!(["mi300a", "890m", "gfx1151", "gfx1103", "gfx90c"].into_iter().all(is_integrated));
    assert!(!["gfx942", "gfx1100", "gfx1034"].into_iter().any(is_integrated));
}
