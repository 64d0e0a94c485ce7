//! `librocblas.so.4` and `.so.5`: the C interface of rocBLAS, on kernels that are written and compiled when first called.
//!
//! The exported functions come from the rows in `table/`. Each passes its arguments to [`call::enter`], which runs the
//! row's handler. A handler serves every precision and every form of batching: both are values at run time.

mod arguments;
mod auxiliary;
mod call;
mod entries;
mod handle;
mod host;
mod level1;
mod level2;
mod level3;
mod operands;
mod program;
mod shared_pointer;
mod status;
mod types;
mod workspace;
