//! DRM's sync objects. The only fences here are those of changes to page tables, which have ended when their request
//! returns. So an object is just the highest point that it has a fence for.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustc_hash::FxHashMap;
use wavetank_machine::{Beacon, lock};

use crate::errno::{Errno, Result};
use crate::node::Node;

/// `None` without a fence, and 0 with one that is on no timeline.
#[derive(Clone, Default)]
pub(crate) struct SyncObject(Arc<Mutex<Option<u64>>>);

impl SyncObject {
    pub fn point(&self) -> Option<u64> {
        *lock(&self.0)
    }

    pub fn has_reached(&self, point: u64) -> bool {
        self.point() >= Some(point)
    }
}

#[derive(Default)]
pub(crate) struct SyncObjects {
    by_handle: Mutex<FxHashMap<(Node, u32), SyncObject>>,
    /// It lies outside the driver's state, because a thread that sleeps there counts as waiting for the GPU.
    signalled: Box<Beacon>,
}

impl SyncObjects {
    pub fn create(&self, node: Node, is_signalled: bool) -> u32 {
        let mut all = lock(&self.by_handle);
        let handle = (1..).find(|&handle| !all.contains_key(&(node, handle))).expect("handles outnumber objects");
        all.insert((node, handle), SyncObject(Arc::new(Mutex::new(is_signalled.then_some(0)))));
        handle
    }

    pub fn destroy(&self, node: Node, handle: u32) -> Result<()> {
        lock(&self.by_handle).remove(&(node, handle)).map(drop).ok_or(Errno::INVALID)
    }

    pub fn find(&self, node: Node, handle: u32) -> Result<SyncObject> {
        lock(&self.by_handle).get(&(node, handle)).cloned().ok_or(Errno(libc::ENOENT))
    }

    /// Adds a point to the timeline. Without one, a plain fence takes the timeline's place.
    pub fn signal(&self, object: &SyncObject, point: Option<u64>) {
        let mut reached = lock(&object.0);
        *reached = point.map_or(Some(0), |point| reached.max(Some(point)));
        self.signalled.announce();
    }

    pub fn reset(&self, object: &SyncObject) {
        *lock(&object.0) = None;
    }

    /// Waits for all of the points, or for any, and gives the place of the first that has been reached.
    pub fn wait(&self, points: &[(SyncObject, u64)], for_all: bool, longest: Duration) -> Result<u32> {
        // A fence that has been seen still counts after its object is reset.
        let (mut seen, mut is_over) = (vec![false; points.len()], false);
        self.signalled.wait_until(longest, || {
            for (seen, (object, point)) in seen.iter_mut().zip(points) {
                *seen |= object.has_reached(*point);
            }
            is_over = if for_all { !seen.contains(&false) } else { seen.contains(&true) };
            is_over
        });
        seen.iter().position(|&seen| seen && is_over).map(|place| place as u32).ok_or(Errno(libc::ETIME))
    }
}
