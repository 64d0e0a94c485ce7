//! The list of targets against LLVM's.

use std::process::Command;

use wavetank_isa::Target;

#[test]
fn elf_machines_match_llvm() {
    for target in Target::all() {
        let output = Command::new("llvm-mc-22")
            .args(["--triple=amdgcn-amd-amdhsa", "--filetype=obj", &format!("--mcpu={target}"), "/dev/null"])
            .output()
            .expect("llvm-mc-22 is needed; Debian's llvm-22 has it");
        const E_FLAGS: usize = 0x30;
        let e_flags = u32::from_le_bytes(*output.stdout[E_FLAGS..].first_chunk().unwrap());
        assert_eq!(Target::from_elf_flags(e_flags), Some(target));
        assert_eq!(target.supports_sramecc(), e_flags & 0xc00 != 0, "{target}");
    }
}

#[test]
fn generic_code_has_only_what_its_processors_have() {
    let named = |name| Target::from_name(name).unwrap();
    assert!(named("gfx11-generic").runs_on(named("GFX1151")));
    assert!(!named("gfx9-generic").runs_on(named("gfx90a:xnack-")));
    assert!(!named("gfx1100").runs_on(named("gfx1101")));
    assert_eq!(named("gfx90a").version(), (9, 0, 10));
    for processor in Target::all() {
        let Some(generic) = processor.generic() else { continue };
        for opcode in generic.opcodes() {
            let is_there = |own: wavetank_isa::Opcode| {
                own.operation() == opcode.operation() && own.number(processor) == opcode.number(generic)
            };
            let found = opcode.number(processor).is_some() || processor.opcodes().any(is_there);
            assert!(found, "{processor} lacks {}", opcode.mnemonic());
        }
    }
}
