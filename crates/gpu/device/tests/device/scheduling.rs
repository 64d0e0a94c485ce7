//! Barriers, and kernels that wait for each other.

use std::sync::mpsc;
use std::thread::{self, ScopedJoinHandle};

use wavetank_api::setup::{EngineKind, Engines};
use wavetank_device::{Buffer, Cancel, Dispatch, FailureKind, KernelCall, Launch, Program};

use crate::{Bench, compile, number, pointer, words};

/// Returns once so many work-items are inside the kernel `wait_for`, or its dispatch is over.
fn await_arrivals<T>(bench: &Bench, flag: &Buffer, count: u32, dispatch: &ScopedJoinHandle<T>) {
    let mut arrived = [0; 4];
    while u32::from_le_bytes(arrived) < count && !dispatch.is_finished() {
        thread::yield_now();
        bench.device.memory().pin().read(flag.address() + 4, &mut arrived).unwrap();
    }
}

#[test]
fn waves_that_end_early_do_not_hold_up_a_barrier() {
    for build in ["gfx90a", "gfx1100", "gfx1201"] {
        let bench = Bench::new(build, 2);
        let out = bench.buffer(40 * 150);
        let launch = Launch::new([40, 1, 1], [512, 1, 1], vec![pointer(&out), number(150)]);
        bench.launch("reverse", &Launch { dynamic_lds: 600, ..launch }).unwrap();
        assert!(words(&out).into_iter().eq((0..40 * 150).map(|i| i / 150 * 150 + 149 - i % 150)), "{build}");
    }
}

#[test]
fn an_early_access_of_one_wave_comes_before_a_late_one_of_another() {
    let kernels = ["early_lds_reads", "early_global_reads", "late_first_read", "late_second_read"];
    for build in ["gfx90a", "gfx1100", "gfx1201"] {
        for (engine, kernel) in
            [None, Some(EngineKind::Interp)].into_iter().flat_map(|it| kernels.map(|kernel| (it, kernel)))
        {
            let bench = Bench::with(compile(build), &Engines { engine, ..Engines::default() });
            let out = bench.buffer(257);
            bench.run(kernel, 1, 256, vec![pointer(&out)]);
            assert_eq!(words(&out)[1..], [20f32.to_bits(); 256], "{kernel} on {build}, {engine:?}");
        }
    }
}

#[test]
fn waves_keep_their_order_and_all_get_on_across_the_ends_of_slices() {
    for build in ["gfx90a", "gfx1201"] {
        for threads in [1, 2] {
            let bench = Bench::new(build, threads);
            let (wrong, flag) = (bench.buffer(1), bench.buffer(1));
            bench.run("repeated_early_reads", 3, 256, vec![pointer(&wrong), number(5000)]);
            bench.run("count_while_waiting", 1, 128, vec![pointer(&flag)]);
            assert_eq!([words(&wrong), words(&flag)], [[0], [64]], "{build} on {threads} threads");
        }
    }
}

#[test]
fn a_shuffle_shows_that_such_a_kernel_races() {
    let is_wrong = |seed| {
        let bench = Bench::with(compile("gfx90a"), &Engines { shuffle: Some(seed), ..Engines::default() });
        let out = bench.buffer(257);
        bench.run("early_lds_reads", 1, 256, vec![pointer(&out)]);
        words(&out)[1..] != [20f32.to_bits(); 256]
    };
    assert!((0..8).any(is_wrong));
}

#[test]
fn consecutive_workgroups_go_to_consecutive_dies() {
    let bench = Bench::new("gfx942", 2);
    let (out, dies) = (bench.buffer(100), bench.device.gpu().dies);
    bench.run("dies", 100, 64, vec![pointer(&out)]);
    assert!(dies == 8 && words(&out).into_iter().eq((0..100).map(|group| group % 8)));
}

#[test]
fn a_workgroup_may_spin_on_later_ones() {
    for threads in [1, 3] {
        let bench = Bench::new("gfx1100", threads);
        let (turn, order) = (bench.buffer(1), bench.buffer(24));
        bench.run("countdown", 24, 96, vec![pointer(&turn), pointer(&order), number(24)]);
        assert!(words(&order).into_iter().eq((0..24).rev()));
    }
}

#[test]
fn a_spin_that_looks_like_work_still_lets_others_in() {
    let bench = Bench::new("gfx90a", 1);
    let (arrived, rounds) = (bench.buffer(1), bench.buffer(12));
    bench.run("meet_counting", 12, 1, vec![pointer(&arrived), pointer(&rounds), number(12)]);
    assert_eq!(words(&arrived), [12]);
    assert!(words(&rounds)[0] > 1);
}

#[test]
fn dispatches_progress_independently_even_on_one_thread() {
    let bench = Bench::new("gfx90a", 1);
    let flag = bench.buffer(2);
    thread::scope(|scope| {
        let waiter = scope.spawn(|| bench.run("wait_for", 4, 1, vec![pointer(&flag)]));
        await_arrivals(&bench, &flag, 4, &waiter);
        bench.run("raise_flag", 1, 1, vec![pointer(&flag)]);
    });
    assert_eq!(words(&flag), [1, 4]);
}

#[test]
fn gws_barriers_span_the_grid_and_outlive_a_dispatch() {
    let bench = Bench::new("gfx90a", 2);
    let (count, seen) = (bench.buffer(1), bench.buffer(3 * 50));
    bench.run("gws_init", 1, 1, vec![number(50)]);
    bench.run("gws_rounds", 50, 1, vec![pointer(&count), pointer(&seen), number(50)]);
    assert_eq!(words(&seen), [[50; 50], [100; 50], [150; 50]].concat());
}

#[test]
fn a_cluster_runs_together() {
    let bench = Bench::new("gfx1250 -mllvm -amdgpu-kernarg-preload-count=8", 2);
    let (arrived, seen) = (bench.buffer(5), bench.buffer(20));
    let launch = Launch::new([20, 1, 1], [64, 1, 1], vec![pointer(&arrived), pointer(&seen)]);
    bench.launch("cluster_meet", &Launch { cluster: Some([4, 1, 1]), ..launch }).unwrap();
    assert_eq!(words(&seen), [4 * 64; 20]);
}

#[test]
fn interrupts_reach_the_host() {
    let bench = Bench::new("gfx1100", 1);
    let (sender, receiver) = mpsc::channel();
    bench.device.on_interrupt(move |id| sender.send(id).unwrap());
    bench.run("interrupt", 2, 1, vec![number(77)]);
    assert_eq!(receiver.try_iter().collect::<Vec<_>>(), [77, 77]);
}

#[test]
fn an_endless_dispatch_can_be_cancelled() {
    let bench = Bench::new("gfx90a", 2);
    let (flag, mut kernarg, cancel) = (bench.buffer(2), bench.buffer(128), Cancel::default());
    kernarg.bytes_mut()[..8].copy_from_slice(&pointer(&flag));
    let descriptor = bench.module.base() + bench.module.object().find_kernel("wait_for").unwrap().descriptor_address;
    let call = KernelCall { descriptor, kernarg: kernarg.address(), ..KernelCall::default() };
    let dispatch = Dispatch::new(Program::Descriptor(call), [8 * 64, 1, 1], [64, 1, 1]);
    let failure = thread::scope(|scope| {
        let running = scope.spawn(|| bench.device.run_until(&dispatch, &cancel));
        await_arrivals(&bench, &flag, 1, &running);
        cancel.cancel();
        running.join().unwrap().unwrap_err()
    });
    assert_eq!(failure.kind, FailureKind::Cancelled);
    assert_eq!(bench.run("empty", 10, 128, vec![]).waves, 20);
}
