//! The headers of `.npy` files, and GPU descriptions.

use wavetank_device::Gpu;

pub fn npy(bytes: &[u8]) -> bool {
    wavetank_npy::parse(bytes).map(|layout| assert!(layout.header_size <= bytes.len())).is_ok()
}

pub fn npy_seeds() -> Vec<Vec<u8>> {
    let record = "{'descr': [('a', '<f4', (2,)), ('b\\x41', [('c', '|u1')])], 'fortran_order': True, 'shape': (3,)}\n";
    let wide = [b"\x93NUMPY\x03\x00", &(record.len() as u32).to_le_bytes()[..], record.as_bytes()].concat();
    vec![wavetank_npy::header("<f8", &[4, 3]), wavetank_npy::header("<M8[ns]", &[]), wide]
}

/// A GPU that is accepted has room for waves, and prints as itself.
pub fn gpu(bytes: &[u8]) -> bool {
    let Ok(gpu) = Gpu::from_toml(&String::from_utf8_lossy(bytes)) else { return false };
    assert!(gpu.wave_slots() > 0);
    assert_eq!(Gpu::from_toml(&gpu.to_toml()).ok(), Some(gpu));
    true
}

pub fn gpu_seeds() -> Vec<Vec<u8>> {
    let short = "base = 'mi300x' # x\r\nname = \"\"\"a\\u00e9\"\"\"\ncompute_units = 0x10\n";
    vec![Gpu::built_in()[0].to_toml().into(), short.into()]
}
