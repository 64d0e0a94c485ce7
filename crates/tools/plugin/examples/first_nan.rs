//! A plugin that names the source line where an f32 NaN first appears, once that NaN is stored.
//!
//! ```sh
//! cargo build --release -p wavetank-plugin --example first_nan
//! wavetank run --plugin target/release/examples/libfirst_nan.so -- ./app
//! ```
//!
//! It waits for the store because correct code makes NaNs too: the steps of a division do for 0 / 1.

use std::cell::RefCell;
use std::collections::HashMap;

use wavetank_plugin::{Class, Instruction, Operand, Plugin, Type, Watch, Wave};

/// For each register and lane that holds a NaN, the instruction that made it.
type Origins = HashMap<(u32, u32), u64>;

thread_local! {
    /// A wave stays on its thread.
    static WAVES: RefCell<HashMap<([u32; 3], u32), Origins>> = RefCell::default();
}

struct FirstNan;

impl Plugin for FirstNan {
    fn new(options: &str) -> Result<Self, String> {
        if options.is_empty() { Ok(Self) } else { Err("it takes no options".into()) }
    }

    fn select(&self, instruction: &Instruction) -> Watch {
        if instruction.operands().is_empty() { Watch::NOTHING } else { Watch::REGISTERS }
    }

    fn wave_begin(&self, wave: &Wave) {
        WAVES.with_borrow_mut(|waves| waves.insert((wave.workgroup, wave.index), Origins::new()));
    }

    fn wave_end(&self, wave: &Wave) {
        WAVES.with_borrow_mut(|waves| waves.remove(&(wave.workgroup, wave.index)));
    }

    fn instruction(&self, wave: &Wave, instruction: &Instruction) {
        WAVES.with_borrow_mut(|waves| {
            let origins = waves.entry((wave.workgroup, wave.index)).or_default();
            for lane in (0..wave.lanes).filter(|lane| wave.exec >> lane & 1 != 0) {
                follow(origins, wave, instruction, lane);
            }
        });
    }
}

fn follow(origins: &mut Origins, wave: &Wave, instruction: &Instruction, lane: u32) {
    let operands = |is_result| instruction.operands().iter().filter(move |it| it.is_result() == is_result);
    let mut sources = operands(false).flat_map(Operand::registers);
    let inherited = sources.find_map(|register| origins.get(&(register, lane)).copied());
    if let (Some(origin), Class::VectorMemory | Class::Lds) = (inherited, instruction.class) {
        let help = "look for 0 / 0, the root or logarithm of a negative number, inf - inf, or a NaN in the input";
        wave.report(origin, Some(lane), "a NaN that is later stored first appears here", help);
    }
    for result in operands(true) {
        // Untyped results, such as those of moves, only pass a NaN on.
        let origin = inherited.or((result.ty == Type::F32).then_some(instruction.pc));
        for register in result.registers() {
            match origin.filter(|_| f32::from_bits(wave.vector(register)[lane as usize]).is_nan()) {
                Some(origin) => _ = origins.insert((register, lane), origin),
                None => _ = origins.remove(&(register, lane)),
            }
        }
    }
}

wavetank_plugin::export!(FirstNan);
