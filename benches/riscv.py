"""A RISC-V hart on an integer loop, beside QEMU."""

import json
import time
from collections.abc import Iterator

from harness import KERNELS, BenchError, Command, Rig, Row, build, output, pinning, tool


def speed(rig: Rig) -> Iterator[Row]:
    source, report = KERNELS / "integers.c", rig.folder / "report.json"
    flags = ["--target=riscv64-linux-gnu", "-march=rv64gc", "-fuse-ld=lld", "-static", "-O2"]
    program = build("clang-22", flags, source)
    expected = output([build("clang-22", ["-O2"], source)])

    def seconds(emulator: Command) -> float:
        start = time.perf_counter()
        if output([*pinning(1), *emulator, program]) != expected:
            raise BenchError(f"{emulator[0]} gave another result than the host")
        return time.perf_counter() - start

    ours = min(seconds([rig.wavetank, "riscv", "--report", report]) for _ in range(rig.rounds))
    theirs = min(seconds([tool("qemu-riscv64")]) for _ in range(rig.rounds))
    millions = json.loads(report.read_text())["dispatches"][0]["instructions"] / 1e6
    yield Row("RISC-V, an integer loop", "M instructions/s", millions / ours, "`qemu-riscv64`", millions / theirs)
