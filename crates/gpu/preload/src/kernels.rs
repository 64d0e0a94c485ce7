//! Hooks for the HIP calls that name a kernel by its host address. The driver may refuse them.

use crate::link::loaded_driver;

type Word = usize;
/// A `dim3` takes two words, so the longest of these calls has eleven.
type Function = unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) -> Word;

macro_rules! kernel_hooks {
    ($($name:ident: $position:literal, $is_launch:literal;)+) => {$(
        #[cfg_attr(plain, unsafe(no_mangle))]
        #[allow(non_snake_case, reason = "the runtime chose the name")]
        pub unsafe extern "C" fn $name(
            a: Word, b: Word, c: Word, d: Word, e: Word, f: Word, g: Word, h: Word, i: Word, j: Word, k: Word,
        ) -> Word {
            match loaded_driver().map_or(0, |driver| (driver.using_kernel)([a, b][$position], $is_launch)) {
                // SAFETY: each of these takes only integers and pointers, and ignores any more than it declares.
                0 => unsafe { runtime!($name in "libamdhip64": Function)(a, b, c, d, e, f, g, h, i, j, k) },
                error => error as Word,
            }
        }
    )+};
}

// Which argument is the kernel, and whether the call launches it.
kernel_hooks! {
    hipExtLaunchKernel: 0, true;
    hipLaunchCooperativeKernel: 0, true;
    hipLaunchKernel: 0, true;
    hipLaunchKernel_spt: 0, true;
    hipFuncGetAttributes: 1, false;
    hipFuncSetAttribute: 0, false;
    hipOccupancyMaxActiveBlocksPerMultiprocessor: 1, false;
}
