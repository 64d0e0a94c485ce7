//! The helper threads that join a dispatch once it has proved to be worth waking them for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::{process, thread};

use super::Job;
use crate::{Abort, lock};

/// Generated code and the translator both run on these stacks.
const STACK_SIZE: usize = 8 << 20;

/// A device's helper threads. They start when first wanted, sleep when idle, and end when this is dropped.
pub(super) struct ThreadPool {
    /// With the process that its threads belong to.
    board: Mutex<(u32, Arc<Board>)>,
    size: usize,
}

#[derive(Default)]
struct Board {
    state: Mutex<State>,
    changed: Condvar,
    helper_left: Condvar,
}

#[derive(Default)]
struct State {
    /// The jobs that want help, oldest first.
    wanted: Vec<Arc<Job>>,
    started: usize,
    dismissed: bool,
}

impl Board {
    fn serve(&self) {
        let mut state = lock(&self.state);
        while !state.dismissed {
            match state.wanted.iter().find(|job| job.has_unclaimed_work()).cloned() {
                Some(job) => {
                    drop(state);
                    if catch_unwind(AssertUnwindSafe(|| job.work(None))).is_err() {
                        job.stop(Abort::Bug);
                    }
                    drop(job);
                    state = lock(&self.state);
                    self.helper_left.notify_all();
                }
                None => state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }
}

impl ThreadPool {
    pub fn new(size: usize) -> Self {
        Self { board: Mutex::default(), size }
    }

    /// In a forked child it forgets the helpers, which aren't there, and whatever lock one of them held.
    pub fn notice_fork(&self) {
        let mut board = lock(&self.board);
        if board.0 != process::id() {
            *board = (process::id(), Arc::default());
        }
    }

    fn board(&self) -> Arc<Board> {
        lock(&self.board).1.clone()
    }

    /// Invites up to `useful` helpers to a job.
    pub fn invite(&self, job: &Arc<Job>, useful: u64) {
        let count = useful.min(self.size as u64) as usize;
        let board = self.board();
        let mut state = lock(&board.state);
        state.wanted.push(job.clone());
        while state.started < count {
            let board = board.clone();
            let builder = thread::Builder::new().name("wavetank worker".into()).stack_size(STACK_SIZE);
            if builder.spawn(move || board.serve()).is_err() {
                // The inviting thread can do all the work itself.
                break;
            }
            state.started += 1;
        }
        drop(state);
        for _ in 0..count {
            board.changed.notify_one();
        }
    }

    /// Takes back the invitation, and returns when no other thread has the job.
    pub fn wait_for_helpers(&self, job: &mut Arc<Job>) {
        if Arc::get_mut(job).is_none() {
            let board = self.board();
            let mut state = lock(&board.state);
            state.wanted.retain(|other| !Arc::ptr_eq(other, job));
            drop(board.helper_left.wait_while(state, |_| Arc::get_mut(job).is_none()));
        }
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        let board = self.board();
        lock(&board.state).dismissed = true;
        board.changed.notify_all();
    }
}
