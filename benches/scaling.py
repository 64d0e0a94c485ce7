"""How time and memory grow with threads and with the grid."""

from collections.abc import Callable, Iterator

import numpy as np

import gemm
import hip
from harness import CORES, KERNELS, BenchError, Command, Rig, Row, code_object
from openblas import sgemm_seconds

WORKGROUPS = 4_000_000
# Many cores would finish the usual GEMM in a few hundredths of a second.
SHARED_SIZE = gemm.SIZE if len(CORES) <= 4 else 2 * gemm.SIZE


def tiny_seconds(rig: Rig, workgroups: int, threads: int, prefix: Command = ()) -> float:
    """One checked run of tiny workgroups. The buffer has one size for any grid, so memory can be compared."""
    expected = np.ones(WORKGROUPS, np.uint32)
    np.save(rig.folder / "before.npy", expected)
    groups = np.arange(workgroups, dtype=np.uint32)
    expected[:workgroups] = groups * np.uint32(2654435761) + groups % 64
    file, arguments = code_object(KERNELS / "tiny.cl", "gfx90a"), ["inout:before.npy:after.npy"]
    dispatch = rig.launch(file, str(workgroups), 64, arguments, threads=threads, prefix=prefix)
    if not np.array_equal(np.load(rig.folder / "after.npy"), expected):
        raise BenchError("wrong result: the tiny workgroups' marks differ from numpy's")
    return dispatch.seconds


def speed_ups(rig: Rig, title: str, seconds: Callable[[int], float]) -> Iterator[Row]:
    if len(CORES) < 2:
        raise BenchError("a speed-up needs two cores, and this process may use only one")
    alone = seconds(1)
    for threads in sorted({2, len(CORES)}):
        baseline = sgemm_seconds(SHARED_SIZE, 1, rig.rounds) / sgemm_seconds(SHARED_SIZE, threads, rig.rounds)
        yield Row(f"{title}, speed-up on {threads} threads", "×", alone / seconds(threads), "OpenBLAS SGEMM", baseline)


def gemm_threads(rig: Rig) -> Iterator[Row]:
    """The speed-up of a few large workgroups."""
    return speed_ups(rig, "f32 GEMM", lambda threads: gemm.seconds(rig, gemm.F32, threads, SHARED_SIZE))


def tiny_threads(rig: Rig) -> Iterator[Row]:
    """The speed-up where handing out work costs as much as doing it."""

    def seconds(threads: int) -> float:
        return min(tiny_seconds(rig, WORKGROUPS, threads) for _ in range(rig.rounds))

    return speed_ups(rig, "Tiny workgroups", seconds)


def short_threads(rig: Rig) -> Iterator[Row]:
    """The speed-up of a stream of dispatches, each too short to wait for a thread to wake."""

    def seconds(threads: int) -> float:
        return hip.printed_seconds(rig, "matvec.hip", [], threads=threads)[0]

    return speed_ups(rig, "Short dispatches", seconds)


def grid(rig: Rig) -> Iterator[Row]:
    """Time and memory at ten times the grid."""
    figures = [
        [
            (tiny_seconds(rig, size, 1, rig.memory_meter()), rig.peak_megabytes())
            for size in (WORKGROUPS // 10, WORKGROUPS)
        ]
        for _ in range(rig.rounds)
    ]
    (small_seconds, small_memory), (seconds, memory) = np.min(figures, axis=0)
    title, baseline = f"{WORKGROUPS:,} tiny workgroups", "A tenth of the grid"
    yield Row(f"{title}, time", "ms", seconds * 1e3, baseline, small_seconds * 1e3)
    yield Row(f"{title}, peak memory", "MB", memory, baseline, small_memory)
