//! Copies of functions. Each call site gets its own, so that constants and masks stay known across the call.

use rustc_hash::FxHashMap;

/// The copy that the kernel's own code is.
pub(crate) const KERNEL: usize = 0;

/// A place to return to: its address, and the copy that it is in.
pub(crate) type ReturnSite = (u64, usize);

struct Frame {
    function: u64,
    /// The copy that holds its first call.
    caller: usize,
    /// The scalar pair in which that call left the return address.
    link: Option<u16>,
    returns: Vec<ReturnSite>,
}

pub(crate) struct Frames {
    frames: Vec<Frame>,
    /// By function and call site. A copy that all sites share has no site.
    copies: FxHashMap<(u64, Option<ReturnSite>), usize>,
}

impl Frames {
    pub(crate) fn new(entry: u64) -> Frames {
        let kernel = Frame { function: entry, caller: KERNEL, link: None, returns: vec![] };
        Frames { frames: vec![kernel], copies: FxHashMap::default() }
    }

    /// The copy that a call enters, and whether the site is new to it. A recursive call re-enters its own copy.
    pub(crate) fn call(&mut self, function: u64, site: ReturnSite, link: u16, shared: bool) -> (usize, bool) {
        let callers = std::iter::successors(Some(site.1), |&frame| Some(self.frames[frame].caller));
        let active =
            callers.take_while(|&frame| frame != KERNEL).find(|&frame| self.frames[frame].function == function);
        let frame = active.or_else(|| self.copies.get(&(function, Some(site))).copied()).unwrap_or_else(|| {
            *self.copies.entry((function, Some(site).filter(|_| !shared))).or_insert_with(|| {
                self.frames.push(Frame { function, caller: site.1, link: Some(link), returns: vec![] });
                self.frames.len() - 1
            })
        });
        let returns = &mut self.frames[frame].returns;
        let is_new = !returns.contains(&site);
        returns.extend(is_new.then_some(site));
        (frame, is_new)
    }

    /// Whether the shared copy of a function returns to no other copy of the site.
    pub(crate) fn is_only_copy(&self, function: u64, site: ReturnSite) -> bool {
        let returns = self.copies.get(&(function, None)).map_or(&[][..], |&frame| self.returns(frame));
        returns.iter().all(|other| other.0 != site.0 || *other == site)
    }

    pub(crate) fn returns(&self, frame: usize) -> &[ReturnSite] {
        &self.frames[frame].returns
    }

    pub(crate) fn link(&self, frame: usize) -> Option<u16> {
        self.frames[frame].link
    }
}
