//! What a generator makes.

/// One launch: the source to compile, and how to call it.
#[derive(Clone, Debug, PartialEq)]
pub struct Kernel {
    /// The `extern "C"` name of the only kernel in the source. Kernels with different source may share it.
    pub name: String,
    /// HIP source that needs no headers. It is the key for caching, together with the target and the compiler.
    pub source: String,
    /// The number of workgroups.
    pub grid: [u32; 3],
    /// The work-items in each workgroup. All LDS is static.
    pub block: [u32; 3],
    /// The kernel's parameters in order, with this launch's values.
    pub arguments: Vec<Argument>,
}

/// A parameter of a kernel, with its value.
#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    /// Its name in the source.
    pub name: String,
    /// Its type and value.
    pub value: Value,
}

/// The value of an argument.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each number is named by its type")]
pub enum Value {
    /// A device address.
    Pointer(u64),
    I32(i32),
    U32(u32),
    I64(i64),
    U64(u64),
    F32(f32),
    F64(f64),
}

impl Value {
    /// Its bits, and its size in bytes, which is also its alignment.
    fn bits(self) -> (u64, usize) {
        match self {
            Self::Pointer(value) | Self::U64(value) => (value, 8),
            Self::I64(value) => (value as u64, 8),
            Self::F64(value) => (value.to_bits(), 8),
            Self::I32(value) => (value as u64, 4),
            Self::U32(value) => (value.into(), 4),
            Self::F32(value) => (value.to_bits().into(), 4),
        }
    }

    pub(crate) fn source_type(self) -> &'static str {
        match self {
            Self::Pointer(_) => "void*",
            Self::I32(_) => "i32",
            Self::U32(_) => "u32",
            Self::I64(_) => "i64",
            Self::U64(_) => "u64",
            Self::F32(_) => "f32",
            Self::F64(_) => "f64",
        }
    }
}

impl Kernel {
    /// The arguments as the kernel reads them, for `HIP_LAUNCH_PARAM_BUFFER_POINTER`.
    pub fn argument_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(8 * self.arguments.len());
        for argument in &self.arguments {
            let (bits, size) = argument.value.bits();
            bytes.resize(bytes.len().next_multiple_of(size), 0);
            bytes.extend(&bits.to_le_bytes()[..size]);
        }
        bytes
    }
}
