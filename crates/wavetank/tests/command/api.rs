//! The Rust API and its observers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use wavetank::{
    Arg, DispatchEvent, Error, FailureKind, InstructionEvent, MemoryEvent, Module, Observer, Settings, Shape,
};

use crate::counters::{STENCIL, kernel};

#[test]
fn a_kernel_runs_on_the_callers_slices_and_no_further() {
    let module = Module::from_assembly(STENCIL, &Settings::checked()).unwrap();
    let (x, mut y): (Vec<f32>, _) = ((0..66).map(|index| index as f32).collect(), [0.0f32; 64]);
    let launch =
        |y: &mut [f32], x: &[f32]| module.launch(None, &Shape::linear(1, 64), &[Arg::output(y), Arg::input(x)]);

    let Err(Error::Fault { failure, findings }) = launch(&mut y[..63], &x) else { panic!("the store must fault") };
    assert!(matches!(failure.kind, FailureKind::Memory { write: true, .. }), "{failure}");
    assert_eq!((&*findings[0].kind, findings[0].accesses[0].lane, y[63]), ("out-of-bounds", Some(63), 0.0));

    let run = launch(&mut y, &x).unwrap();
    assert!(run.findings.is_empty() && run.counters.is_none());
    assert_eq!(y, std::array::from_fn(|index| 3.0 * index as f32 + 3.0));

    let written = module.launch(Some("stencil"), &Shape::linear(1, 64), &[Arg::input(&y), Arg::input(&x)]);
    assert!(matches!(written, Err(Error::Fault { .. })));
    for wrong in
        [module.launch(Some("other"), &Shape::linear(1, 64), &[]), module.launch(None, &Shape::linear(1, 64), &[])]
    {
        assert!(matches!(wrong, Err(Error::Input(_))));
    }
}

#[derive(Default)]
struct Diary(Mutex<Vec<String>>);

impl Diary {
    fn write(&self, line: String) {
        self.0.lock().unwrap().push(line);
    }
}

impl Observer for Diary {
    fn dispatch(&self, event: &DispatchEvent) {
        self.write(format!("start {} {:?}", event.kernel, event.block));
    }

    fn instruction(&self, event: &InstructionEvent) {
        self.write(format!("{} {:#x} {}", event.wave.workgroup[0], event.exec, event.instruction.mnemonic()));
    }

    fn memory_access(&self, event: &MemoryEvent) {
        let offsets: Vec<u64> = event.addresses.iter().map(|address| address % 256).collect();
        self.write(format!("{:?} {:?} {} {:#b} {offsets:?}", event.kind, event.space, event.bytes, event.lanes));
    }

    fn dispatch_end(&self, _: &DispatchEvent) {
        self.write("end".into());
    }
}

#[test]
fn an_observer_sees_each_instruction_and_access_in_order() {
    let text = kernel("gfx942", "v_lshlrev_b32 v1, 3, v0 | s_mov_b64 exec, 5 | ds_write_b16 v1, v0 offset:2");
    let wave = |workgroup| {
        format!(
            "{workgroup} 0xf s_load_dwordx4; Load Global 16 0b1 [0]; {workgroup} 0xf s_waitcnt; \
             {workgroup} 0xf v_lshlrev_b32; {workgroup} 0xf s_mov_b64; {workgroup} 0x5 ds_write_b16; \
             Store Lds 2 0b101 [2, 18]; {workgroup} 0x5 s_endpgm"
        )
    };
    for settings in [Settings::default(), Settings::checked()] {
        let diary = Arc::new(Diary::default());
        let settings = Settings { observer: Some(diary.clone()), threads: 1.try_into().ok(), ..settings };
        let module = Module::from_assembly(&text, &settings).unwrap();
        module.launch(None, &Shape::linear(2, 4), &[Arg::bytes(&[0; 16])]).unwrap();
        assert_eq!(diary.0.lock().unwrap().join("; "), format!("start k [4, 1, 1]; {}; {}; end", wave(0), wave(1)));
    }
}

#[test]
fn an_observers_panic_reaches_the_caller() {
    struct Strict;
    impl Observer for Strict {
        fn instruction(&self, _: &InstructionEvent) {
            panic!("no instructions, please");
        }
    }
    let settings = Settings { observer: Some(Arc::new(Strict)), ..Settings::default() };
    let module = Module::from_assembly(&kernel("gfx942", ""), &settings).unwrap();
    let launch = AssertUnwindSafe(|| module.launch(None, &Shape::linear(2, 4), &[Arg::bytes(&[0; 16])]));
    assert_eq!(catch_unwind(launch).unwrap_err().downcast_ref(), Some(&"no instructions, please"));
}
