//! The state that waves start in.

use wavetank_api::setup::Engines;
use wavetank_device::{ComputeRegisters, Dispatch, KernelCall, Launch, Program};
use wavetank_object::assemble;

use crate::{Bench, number, pointer, words};

/// One build for each way of setting up registers and scratch.
const BUILDS: [&str; 9] = [
    "gfx900 -mcode-object-version=4",
    "gfx90a",
    "gfx942 -mllvm -amdgpu-kernarg-preload-count=8",
    "gfx1010",
    "gfx10-3-generic -mwavefrontsize64",
    "gfx1100",
    "gfx1201",
    "gfx1201 -mwavefrontsize64",
    "gfx1250 -mllvm -amdgpu-kernarg-preload-count=8",
];

fn coordinates([width, height, depth]: [u32; 3]) -> Vec<u32> {
    let code = |i: u32| 1 << 30 | (i / width / height) << 20 | (i / width % height) << 10 | (i % width);
    (0..width * height * depth).map(code).collect()
}

#[test]
fn every_work_item_runs_once_with_its_ids() {
    for build in BUILDS {
        let bench = Bench::new(build, 2);
        let out = bench.buffer(21 * 20 * 6);
        bench.launch("ids", &Launch::new([3, 4, 2], [7, 5, 3], vec![pointer(&out)])).unwrap();
        assert!(words(&out) == coordinates([21, 20, 6]), "{build}");
    }
}

#[test]
fn the_last_workgroups_may_be_partial() {
    for build in BUILDS {
        let bench = Bench::new(build, 1);
        let (out, mut kernarg) = (bench.buffer(19 * 7 * 3 + 500), bench.buffer(128));
        kernarg.bytes_mut()[..16].copy_from_slice(&[pointer(&out), number(19), number(7)].concat());
        let descriptor =
            bench.module.base() + bench.module.object().find_kernel("partial_ids").unwrap().descriptor_address;
        let call = KernelCall { descriptor, kernarg: kernarg.address(), ..KernelCall::default() };
        bench.device.run(&Dispatch::new(Program::Descriptor(call), [19, 7, 3], [8, 4, 2])).unwrap();
        assert!(words(&out) == [coordinates([19, 7, 3]), vec![0; 500]].concat(), "{build}");
    }
}

#[test]
fn each_wave_has_its_own_scratch_and_stack() {
    for build in BUILDS {
        let bench = Bench::new(build, 2);
        let out = bench.buffer(3 * 192);
        bench.run("stack", 3, 192, vec![pointer(&out), number(9)]);
        let expected: Vec<u32> = (0..3 * 192).map(|id| (1..=10).map(|step| id * 32 + 9 + step).sum()).collect();
        assert!(words(&out) == expected, "{build}");
    }
}

#[test]
fn raw_registers_start_a_wave_too() {
    let text = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1100\"
        s_getreg_b32 s4, hwreg(HW_REG_MODE, 0, 10)
        v_mov_b32 v0, s2
        v_mov_b32 v1, s3
        v_mov_b32 v2, s4
        v_mov_b32 v3, 0
        global_store_b96 v3, v[0:2], s[0:1]
        s_endpgm";
    let bench = Bench::with(assemble(text).unwrap(), &Engines::default());
    let out = bench.buffer(3);
    let mut user_data = [0; 32];
    user_data[..2].copy_from_slice(&[out.address() as u32, (out.address() >> 32) as u32]);
    // Float mode 0xc1 and IEEE; two user SGPRs, then the workgroup's y id and its information.
    let rsrc = [0xc1 << 12 | 1 << 23, 2 << 1 | 1 << 8 | 1 << 10, 0];
    let program = Program::Registers(ComputeRegisters { entry: bench.module.base(), rsrc, user_data, wave32: true });
    bench.device.run(&Dispatch { first_workgroup: [0, 5, 0], ..Dispatch::new(program, [1; 3], [1; 3]) }).unwrap();
    assert_eq!(words(&out), [5, 0x8000_0001, 0x2c1]);
}

#[test]
fn rewritten_code_is_translated_anew() {
    let bench = Bench::new("gfx1100", 1);
    let (mut code, out) = (bench.buffer(16), bench.buffer(1));
    let mut user_data = [0; 32];
    user_data[..2].copy_from_slice(&[out.address() as u32, (out.address() >> 32) as u32]);
    let registers = ComputeRegisters { entry: code.address(), rsrc: [0, 2 << 1, 0], user_data, wave32: true };
    for value in [7, 8] {
        let target = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1100\"";
        let object =
            assemble(&format!("{target}\nv_mov_b32 v1, {value}\nglobal_store_b32 v0, v1, s[0:1]\ns_endpgm")).unwrap();
        let bytes = object.code_sections().next().unwrap().bytes;
        code.bytes_mut()[..bytes.len()].copy_from_slice(bytes);
        bench.device.invalidate_code(code.address()..code.address() + 64);
        bench.device.run(&Dispatch::new(Program::Registers(registers.clone()), [1; 3], [1; 3])).unwrap();
        assert_eq!(words(&out), [value]);
    }
}

/// The first block's code stays as it is, but which of its writes are dead depends on the second.
#[test]
fn code_that_leads_to_rewritten_code_is_translated_anew() {
    // A draft, an optimised block, and a fused workgroup.
    for (workgroups, work_items) in [(1, 32), (200, 1024), (9000, 32)] {
        let bench = Bench::new("gfx1100", 1);
        let (mut code, out) = (bench.buffer(64), bench.buffer(1));
        let mut user_data = [0; 32];
        user_data[..2].copy_from_slice(&[out.address() as u32, (out.address() >> 32) as u32]);
        let registers = ComputeRegisters { entry: code.address(), rsrc: [0, 2 << 1, 0], user_data, wave32: true };
        for (register, value) in [("v1", 7), ("v2", 8), ("v1", 7)] {
            let text = format!(
                ".amdgcn_target \"amdgcn-amd-amdhsa--gfx1100\"
                 v_mov_b32 v0, 0
                 v_mov_b32 v1, 7
                 v_mov_b32 v2, 8
                 s_branch far
                 .fill 20, 4, 0xbf800000
                 far: global_store_b32 v0, {register}, s[0:1]
                 s_endpgm"
            );
            let object = assemble(&text).unwrap();
            let bytes = object.code_sections().next().unwrap().bytes;
            code.bytes_mut()[..bytes.len()].copy_from_slice(bytes);
            bench.device.invalidate_code(code.address()..code.address() + 256);
            let program = Program::Registers(registers.clone());
            bench.device.run(&Dispatch::new(program, [workgroups * work_items, 1, 1], [work_items, 1, 1])).unwrap();
            assert_eq!(words(&out), [value], "{workgroups} workgroups");
        }
    }
}
