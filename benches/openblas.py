"""The baseline of the GEMMs. It runs as a process of its own, since OpenBLAS reads its settings when it loads."""

import sys
import timeit
from functools import cache
from pathlib import Path

import numpy as np

from harness import output, pinning


@cache
def sgemm_seconds(size: int, threads: int, rounds: int) -> float:
    """The best time of a square SGEMM, with OpenBLAS left to pick its kernel for this CPU."""
    settings = ["env", "-u", "OPENBLAS_CORETYPE", "-u", "OPENBLAS_L2_SIZE", f"OPENBLAS_NUM_THREADS={threads}"]
    return float(output([*pinning(threads), *settings, sys.executable, __file__, str(size), str(rounds)]))


def main(size: int, rounds: int) -> None:
    if "openblas" not in Path("/proc/self/maps").read_text():
        sys.exit("this numpy doesn't use OpenBLAS; install libopenblas0-pthread on Debian, or numpy from PyPI")
    a, b, c = np.random.default_rng(0).random((3, size, size), np.float32)
    # The extra round starts the threads and touches their buffers.
    print(min(timeit.repeat(lambda: np.matmul(a, b, out=c), number=1, repeat=rounds + 1)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
