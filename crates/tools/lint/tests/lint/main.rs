//! The rules against LLVM's, and the paths that are followed.

mod llvm;
mod paths;
