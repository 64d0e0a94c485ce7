//! What a plugin is told. Each type has the layout of its namesake in `plugin.h`.
#![allow(unsafe_code, reason = "the C boundary")]

use std::ffi::{CStr, CString, c_char, c_void};
use std::marker::PhantomData;
use std::ops::{BitOr, Range};
use std::slice;

/// How many scalar registers and vector words a [`Wave`] shows.
const SCALARS: usize = 129;
const VECTOR_WORDS: usize = 32768;

/// A borrowed C string.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text<'a>(*const c_char, PhantomData<&'a CStr>);

impl<'a> From<&'a CStr> for Text<'a> {
    fn from(text: &'a CStr) -> Self {
        Self(text.as_ptr(), PhantomData)
    }
}

impl<'a> Text<'a> {
    /// Its text, as far as that is UTF-8. A null pointer is empty.
    pub fn as_str(self) -> &'a str {
        // SAFETY: it is null, or a C string that lives that long.
        let bytes = if self.0.is_null() { &[] } else { unsafe { CStr::from_ptr(self.0) }.to_bytes() };
        bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

/// A text as C takes it.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// One launch of a kernel.
#[repr(C)]
pub struct Dispatch<'a> {
    /// The mangled name.
    pub kernel: Text<'a>,
    /// Such as "gfx942".
    pub target: Text<'a>,
    /// The address of the first instruction.
    pub entry: u64,
    /// In workgroups.
    pub grid: [u32; 3],
    /// In work-items.
    pub block: [u32; 3],
    /// 1 for the runtime's own kernels, which copy and fill; else 0.
    pub is_runtime: u32,
}

/// What executes an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Class {
    Matrix,
    VectorAlu,
    VectorMemory,
    Lds,
    ScalarMemory,
    ScalarAlu,
    Branch,
    Barrier,
    Wait,
}

/// How an instruction reads an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Type {
    /// As integers, or as untyped data.
    Bits,
    F16,
    Bf16,
    F32,
    F64,
}

/// An operand in vector registers. Accumulation registers are numbered from 256.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Operand {
    is_result: u32,
    first: u32,
    count: u32,
    pub ty: Type,
}

impl Operand {
    #[doc(hidden)]
    pub fn new(is_result: bool, first: u32, count: u32, ty: Type) -> Self {
        Self { is_result: is_result.into(), first, count, ty }
    }

    /// Whether the instruction writes it.
    pub fn is_result(&self) -> bool {
        self.is_result != 0
    }

    /// The numbers of its registers.
    pub fn registers(&self) -> Range<u32> {
        self.first..self.first + self.count
    }
}

/// An instruction in the code.
#[repr(C)]
pub struct Instruction<'a> {
    pub pc: u64,
    /// The same on all targets, such as "v_fma_f32".
    pub name: Text<'a>,
    /// As disassembled.
    pub text: Text<'a>,
    pub class: Class,
    operand_count: u32,
    operands: *const Operand,
}

impl<'a> Instruction<'a> {
    #[doc(hidden)]
    pub fn new(pc: u64, name: Text<'a>, text: Text<'a>, class: Class, operands: &'a [Operand]) -> Self {
        Self { pc, name, text, class, operand_count: operands.len() as u32, operands: operands.as_ptr() }
    }

    /// Its operands that are in vector registers.
    pub fn operands(&self) -> &'a [Operand] {
        // SAFETY: they were a slice that lives that long.
        unsafe { slice::from_raw_parts(self.operands, self.operand_count as usize) }
    }
}

/// What to hear of an instruction. They combine with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Watch(u32);

impl Watch {
    pub const NOTHING: Self = Self(0);
    /// That it has run.
    pub const INSTRUCTION: Self = Self(1);
    /// Its memory accesses.
    pub const ACCESSES: Self = Self(2);
    /// That it has run, with the registers as it has left them. This is slow.
    pub const REGISTERS: Self = Self(4);

    /// Whether it asks for any of these.
    pub fn any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }
}

impl BitOr for Watch {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Where a wave's findings go.
#[doc(hidden)]
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Reporter {
    pub report: unsafe extern "C" fn(&Wave, pc: u64, lane: i32, summary: Text, help: Text),
    pub host: *const c_void,
}

/// A wave, at one of its events.
#[repr(C)]
pub struct Wave<'a> {
    pub dispatch: &'a Dispatch<'a>,
    pub workgroup: [u32; 3],
    /// In its workgroup.
    pub index: u32,
    /// 32 or 64.
    pub lanes: u32,
    /// The active lanes, as the instruction found them; 0 at an access.
    pub exec: u64,
    scalars: Option<&'a [u32; SCALARS]>,
    vectors: Option<&'a [u32; VECTOR_WORDS]>,
    reporter: Reporter,
}

impl<'a> Wave<'a> {
    /// # Safety
    /// The reporter may be called with this wave for as long as that lives.
    #[doc(hidden)]
    pub unsafe fn new(
        dispatch: &'a Dispatch,
        (workgroup, index): ([u32; 3], u32),
        (lanes, exec): (u32, u64),
        (scalars, vectors): (&'a [u32], &'a [u32]),
        reporter: Reporter,
    ) -> Self {
        let (scalars, vectors) = (scalars.first_chunk(), vectors.first_chunk());
        Self { dispatch, workgroup, index, lanes, exec, scalars, vectors, reporter }
    }

    #[doc(hidden)]
    pub fn host(&self) -> *const c_void {
        self.reporter.host
    }

    /// s0 to s105, VCC at 106, M0 at 124, EXEC at 126 and SCC at 128.
    ///
    /// # Panics
    /// Except at a wave's start, and at an instruction with [`Watch::REGISTERS`].
    pub fn scalars(&self) -> &'a [u32] {
        self.scalars.expect("reading registers needs Watch::REGISTERS")
    }

    /// The lanes of a vector register. It panics as [`Self::scalars`] does.
    pub fn vector(&self, register: u32) -> &'a [u32] {
        let vectors = self.vectors.expect("reading registers needs Watch::REGISTERS");
        &vectors[(register * self.lanes) as usize..][..self.lanes as usize]
    }

    /// Reports a finding at the instruction at `pc`, as `--check` does.
    pub fn report(&self, pc: u64, lane: Option<u32>, summary: &str, help: &str) {
        let (lane, summary, help) = (lane.map_or(-1, |lane| lane as i32), c_string(summary), c_string(help));
        // SAFETY: whoever made the wave has vouched for its reporter.
        unsafe { (self.reporter.report)(self, pc, lane, (&*summary).into(), (&*help).into()) };
    }
}

/// What an access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum AccessKind {
    Load,
    Store,
    Atomic,
}

/// Outside global memory, addresses count from the start of the segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Space {
    Global,
    Lds,
    Scratch,
}

/// One access of one wave. An instruction with several addresses or spaces makes several.
#[repr(C)]
pub struct Access<'a> {
    pub kind: AccessKind,
    pub space: Space,
    /// At each address.
    pub bytes: u32,
    lanes: u64,
    addresses: *const u64,
    borrow: PhantomData<&'a [u64]>,
}

impl<'a> Access<'a> {
    #[doc(hidden)]
    pub fn new(kind: AccessKind, space: Space, bytes: u32, lanes: u64, addresses: &'a [u64]) -> Self {
        assert_eq!(addresses.len(), lanes.count_ones() as usize);
        Self { kind, space, bytes, lanes, addresses: addresses.as_ptr(), borrow: PhantomData }
    }

    /// The lanes that take part. An access for the whole wave has only bit 0.
    pub fn lanes(&self) -> u64 {
        self.lanes
    }

    /// Their addresses, in order.
    pub fn addresses(&self) -> &'a [u64] {
        // SAFETY: they were a slice of that length, which lives that long.
        unsafe { slice::from_raw_parts(self.addresses, self.lanes.count_ones() as usize) }
    }
}

/// If an address is allocated again without being freed, the same memory is now known more exactly.
#[repr(C)]
pub struct Allocation<'a> {
    pub address: u64,
    pub bytes: u64,
    /// Such as "hipMalloc(400)".
    pub label: Text<'a>,
}
