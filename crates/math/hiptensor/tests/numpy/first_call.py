"""Times the first use of each kind of kernel: in a process with an empty disk cache, and in the next process.

The time runs from hiptensorCreate, with HIP already started, to the end of the first execution. Products too large for
the emulator to run quickly are only planned, which compiles and loads their kernels.
"""

import argparse
import ctypes as c
import os
import subprocess
import sys
import tempfile
import time

from binding import C64, F16, F32, Library

IDENTITY, ADD, TANH = 1, 3, 12
CASES = {
    "Permutation": ("Permutation", F32, 64, IDENTITY),
    "Reduction": ("Reduction", F32, 64, IDENTITY),
    "Contraction, f32, 64 cubed": ("Contraction", F32, 64, IDENTITY),
    "Contraction, f32, 4096 cubed": ("Contraction", F32, 4096, IDENTITY),
    "Contraction, f16 with tanh, 4096 cubed": ("Contraction", F16, 4096, TANH),
    "Contraction, c64, 4096 cubed": ("Contraction", C64, 4096, IDENTITY),
}


def measure(path: str, case: str) -> None:
    operation, kind, side, operator = CASES[case]
    hip, memory = c.CDLL("libamdhip64.so"), c.c_void_p()
    hip.hipMalloc(c.byref(memory), c.c_size_t(1 << 20))
    hip.hipMemset(memory, 0, c.c_size_t(1 << 20))
    hip.hipDeviceSynchronize()
    a, b, d = (c.c_void_p((memory.value or 0) + (index << 18)) for index in range(3))
    one = c.byref(c.c_float(1))

    wall, cpu = time.perf_counter(), time.process_time()
    library = Library(path)

    def tensor(modes: str) -> list[object]:
        extents = (c.c_int64 * len(modes))(*[side] * len(modes))
        made = library.create("TensorDescriptor", len(modes), extents, None, kind.data_code, 0)
        return [made, (c.c_int32 * len(modes))(*map(ord, modes)), operator]

    calls: dict[str, tuple[list[object], str, list[object]]] = {
        "Permutation": (tensor("nm") + tensor("mn")[:2], "Permute", [one, a, d]),
        "Reduction": (tensor("km") + tensor("m") + tensor("m")[:2] + [ADD], "Reduce", [one, a, one, d, d, None, None]),
        "Contraction": (
            tensor("mk") + tensor("kn") + tensor("mn") + tensor("mn")[:2],
            "Contract",
            [one, a, b, one, d, d, None, None],
        ),
    }
    described, function, arguments = calls[operation]
    plan = library.create("Plan", library.create(operation, *described, kind.compute_code), None, c.c_uint64(0))
    if side <= 64:
        library.call("hiptensor" + function, library.handle, plan, *arguments, None)
        library.call("hipDeviceSynchronize")
    print(f"{(time.perf_counter() - wall) * 1e3:.0f} ms ({(time.process_time() - cpu) * 1e3:.0f} ms of CPU)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libhiptensor.so")
    parser.add_argument("--case", choices=CASES, help="time one case in this process")
    options = parser.parse_args()
    if options.case:
        return measure(options.library, options.case)
    print("| Kernel | New | From the disk cache |\n|---|--:|--:|")
    for case in CASES:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, __file__, options.library, "--case", case]
            environment = os.environ | {"WAVETANK_CACHE_DIR": cache}
            new, cached = (subprocess.check_output(command, env=environment, text=True).strip() for _ in range(2))
        print(f"| {case} | {new} | {cached} |", flush=True)


if __name__ == "__main__":
    main()
