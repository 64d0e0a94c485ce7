//! The helper threads that join a dispatch once it has proved to be worth waking them for.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use super::job::Job;

/// Generated code and the translator both run on these stacks.
const STACK_SIZE: usize = 8 << 20;

/// A device's helper threads. They start when first wanted, sleep when idle, and end when this is dropped.
pub(crate) struct Crew {
    board: Mutex<Arc<Board>>,
    size: usize,
}

#[derive(Default)]
struct Board {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The jobs that want help, oldest first.
    wanted: Vec<Arc<Job>>,
    started: usize,
    dismissed: bool,
}

impl Board {
    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.state)
    }

    fn serve(&self) {
        let mut state = self.state();
        while !state.dismissed {
            match state.wanted.iter().find(|job| job.has_unclaimed_work()).cloned() {
                Some(job) => {
                    // Joining under the lock means that nobody joins after `withdraw`.
                    job.join();
                    drop(state);
                    job.help();
                    drop(job);
                    state = self.state();
                }
                None => state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }
}

impl Crew {
    pub fn new(size: usize) -> Self {
        Self { board: Mutex::default(), size }
    }

    /// Forgets the helpers, which a forked child doesn't have, and whatever lock one of them held.
    pub fn start_anew(&self) {
        *crate::lock(&self.board) = Arc::default();
    }

    fn board(&self) -> Arc<Board> {
        crate::lock(&self.board).clone()
    }

    /// Invites up to `useful` helpers to a job.
    pub fn invite(&self, job: &Arc<Job>, useful: u64) {
        let count = useful.min(self.size as u64) as usize;
        let board = self.board();
        let mut state = board.state();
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
        (0..count).for_each(|_| board.changed.notify_one());
    }

    pub fn withdraw(&self, job: &Arc<Job>) {
        self.board().state().wanted.retain(|other| !Arc::ptr_eq(other, job));
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        let board = self.board();
        board.state().dismissed = true;
        board.changed.notify_all();
    }
}
