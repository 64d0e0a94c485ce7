//! Vector clocks over the work outside a kernel's waves.

/// A place in the sequence of work that one queue or stream does. Line 0 is the past of everything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Point {
    pub line: usize,
    pub tick: u64,
}

/// One piece of work: a dispatch, a copy or a fill. The default, which all work follows, stands for the host's accesses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub(super) own: Point,
    /// The launch of the graph that it is part of, and else the same.
    pub(super) whole: Point,
}

impl From<Point> for Stamp {
    fn from(point: Point) -> Self {
        Self { own: point, whole: point }
    }
}

/// Work that has happened: for each line, all before some tick.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    ends: Vec<u64>,
    /// The work whose past this is. Assumed links can lead back to that.
    left_out: Option<Stamp>,
}

impl Clock {
    pub fn has(&self, stamp: Stamp) -> bool {
        let has = |Point { line, tick }| line == 0 || tick < self.end(line);
        (has(stamp.own) || has(stamp.whole)) && self.left_out != Some(stamp)
    }

    pub fn join(&mut self, other: &Clock) {
        self.ends.resize(self.ends.len().max(other.ends.len()), 0);
        for (end, &other) in self.ends.iter_mut().zip(&other.ends) {
            *end = other.max(*end);
        }
    }

    /// Adds a piece of work, and so all before it on its line.
    pub fn add(&mut self, stamp: Stamp) {
        self.left_out.take_if(|it| *it == stamp);
        self.extend(stamp.own.line, stamp.own.tick + 1);
    }

    pub(super) fn end(&self, line: usize) -> u64 {
        self.ends.get(line).copied().unwrap_or(0)
    }

    pub(super) fn extend(&mut self, line: usize, end: u64) {
        self.ends.resize(self.ends.len().max(line + 1), 0);
        self.ends[line] = end.max(self.ends[line]);
    }

    pub(super) fn without(self, stamp: Stamp) -> Self {
        Self { left_out: Some(stamp), ..self }
    }
}

/// Hands out lines and ticks.
#[derive(Default)]
pub(super) struct Lines {
    count: usize,
    ticks: u64,
}

impl Lines {
    pub fn add(&mut self) -> usize {
        self.count += 1;
        self.count
    }

    /// A point after all earlier ones.
    pub fn next_on(&mut self, line: usize) -> Point {
        self.ticks += 1;
        Point { line, tick: self.ticks }
    }
}
