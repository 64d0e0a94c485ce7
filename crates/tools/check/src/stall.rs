//! Deciding that spinning waves will spin for ever.
//!
//! That is so when every thread of every running dispatch finds all of its waves going round with no change, and
//! nothing outside the kernels can write to memory either.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use wavetank_machine::lock;

/// The idle rounds, since anything last changed, after which a thread's waves have surely seen memory as it is.
const IDLE_ROUNDS: u32 = 4;
const PATIENCE: Duration = Duration::from_millis(300);
/// A look at the outside isn't atomic, so it takes several, this far apart.
const LOOKS: u32 = 5;
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Stall {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    threads: usize,
    /// Counts changes. The fields below start afresh with each.
    epoch: u64,
    idle_threads: usize,
    next_look: Option<Instant>,
    hopeless_looks: u32,
}

impl State {
    fn change(&mut self) {
        *self = Self { threads: self.threads, epoch: self.epoch + 1, ..Self::default() };
    }
}

impl Stall {
    pub fn note_progress(&self) {
        lock(&self.state).change();
    }

    /// Whether every running wave goes round with no change.
    pub fn do_all_spin(&self) -> bool {
        let state = lock(&self.state);
        state.threads != 0 && state.idle_threads >= state.threads
    }

    /// Counts this thread as one that runs waves, until the result is dropped.
    pub fn watch(self: &Arc<Self>) -> Watcher {
        let mut state = lock(&self.state);
        state.threads += 1;
        state.change();
        Watcher { stall: self.clone(), epoch: state.epoch, idle_rounds: 0 }
    }
}

pub(crate) struct Watcher {
    stall: Arc<Stall>,
    epoch: u64,
    idle_rounds: u32,
}

impl Watcher {
    /// Takes the result of a round of this thread's waves, and tells whether they are deadlocked.
    pub fn is_hopeless(&mut self, is_idle: bool, host_may_write: impl FnOnce() -> bool) -> bool {
        let mut state = lock(&self.stall.state);
        if !is_idle {
            state.change();
        }
        if self.epoch != state.epoch {
            (self.epoch, self.idle_rounds) = (state.epoch, 0);
        }
        self.idle_rounds = self.idle_rounds.saturating_add(1);
        state.idle_threads += usize::from(self.idle_rounds == IDLE_ROUNDS);
        if state.idle_threads < state.threads {
            return false;
        }
        let now = Instant::now();
        if now < *state.next_look.get_or_insert(now + PATIENCE) {
            return false;
        }
        state.next_look = Some(now + BETWEEN_LOOKS);
        // The host may have written just before it began to wait, so the waves get more rounds after each look.
        let is_confirmed = state.hopeless_looks >= LOOKS;
        drop(state);
        let may_write = host_may_write();
        let mut state = lock(&self.stall.state);
        if may_write || state.epoch != self.epoch {
            // A thread that waits by polling is sometimes seen running, so this only costs one look.
            state.hopeless_looks = state.hopeless_looks.saturating_sub(1);
            return false;
        }
        let hopeless_looks = state.hopeless_looks + 1;
        state.change();
        (state.hopeless_looks, state.next_look) = (hopeless_looks, Some(now + BETWEEN_LOOKS));
        is_confirmed
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut state = lock(&self.stall.state);
        state.threads -= 1;
        state.change();
    }
}
