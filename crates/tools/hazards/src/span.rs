//! Runs of registers.

use std::fmt;

use wavetank_isa::sgpr;

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum File {
    Scalar,
    Vector,
    Accumulator,
    /// What `s_setreg` writes.
    Hardware,
}

/// A run of registers, counted in halves: two 16-bit loads may share a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span {
    pub(crate) file: File,
    start: u16,
    end: u16,
}

impl Span {
    pub(crate) const VCC: Span = Span::new(File::Scalar, sgpr::VCC_LO as u16, 2);
    pub(crate) const EXEC: Span = Span::new(File::Scalar, sgpr::EXEC_LO as u16, 2);
    pub(crate) const M0: Span = Span::new(File::Scalar, sgpr::M0 as u16, 1);

    /// Past the numbers that `s_setreg` can name.
    pub(crate) const SCC: Span = Span::new(File::Hardware, 64, 1);

    pub(crate) const fn new(file: File, first: u16, count: u16) -> Span {
        Span { file, start: 2 * first, end: 2 * (first + count) }
    }

    /// The part that two spans share.
    pub(crate) fn shared(self, other: Span) -> Option<Span> {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        (self.file == other.file && start < end).then_some(Span { start, end, ..self })
    }

    pub(crate) fn overlaps(self, other: Span) -> bool {
        self.file == other.file && self.start < other.end && other.start < self.end
    }

    pub(crate) fn covers(self, other: Span) -> bool {
        self.shared(other) == Some(other)
    }

    pub(crate) fn last(self) -> u16 {
        (self.end - 1) / 2
    }

    pub(crate) fn halves(self) -> u16 {
        self.end - self.start
    }

    /// The whole registers that it is part of.
    pub(crate) fn whole(self) -> Span {
        Span { start: self.start & !1, end: self.end.next_multiple_of(2), ..self }
    }

    /// For scalar registers, a bit for each.
    pub(crate) fn bits(self) -> u128 {
        ((1 << (self.halves() / 2)) - 1) << (self.start / 2)
    }

    pub(crate) fn half(self, high: bool) -> Span {
        let start = self.start + u16::from(high);
        Span { start, end: start + 1, ..self }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (first, last) = (self.start / 2, self.last());
        let prefix = match self.file {
            File::Scalar if Span::VCC.covers(*self) => return f.write_str("vcc"),
            File::Scalar if Span::EXEC.covers(*self) => return f.write_str("exec"),
            File::Scalar if Span::M0.covers(*self) => return f.write_str("m0"),
            File::Hardware if *self == Span::SCC => return f.write_str("scc"),
            File::Hardware => return write!(f, "hwreg({first})"),
            File::Scalar => 's',
            File::Vector => 'v',
            File::Accumulator => 'a',
        };
        if first == last { write!(f, "{prefix}{first}") } else { write!(f, "{prefix}[{first}:{last}]") }
    }
}
