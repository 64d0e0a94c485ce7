"""The GEMMs of real libraries and compilers, beside OpenBLAS."""

import csv
import importlib.util
import json
import sys
from collections.abc import Iterator

from gemm import SIZE, rate_row
from harness import ROOT, BenchError, Rig, Row, output, pinning

# rocblas-bench fills its matrices with small integers, so only the rounding of a 16-bit result is left.
MOST_ERROR = 1e-2


def rocblas_seconds(rig: Rig, target: str, element: str, size: int) -> list[float]:
    """The time of each of rocblas-bench's GEMMs, in order. It compares the result with the host's."""
    flags = ["-f", "gemm", "-r", "f32_r"]
    if element != "f32":
        flags = ["-f", "gemm_ex", "--compute_type", "f32_r"]
        flags += [word for matrix in "abcd" for word in (f"--{matrix}_type", f"{element}_r")]
    flags += [word for name in ("-m", "-n", "-k", "--lda", "--ldb", "--ldc", "--ldd") for word in (name, str(size))]
    report = rig.folder / "report.json"
    run = [*rig.rocm, *pinning(1), rig.wavetank, "run", "--gpu", target, "--threads", "1", "--report", report, "--"]
    printed = output([*run, "rocblas-bench", *flags, "--verify", "1", "--cold_iters", "0", "--iters", str(rig.rounds)])
    [figures] = csv.DictReader(printed.strip().splitlines()[-2:], skipinitialspace=True)
    errors = [float(value) for name, value in figures.items() if name.startswith("norm_error")]
    if not errors or not max(errors) <= MOST_ERROR:
        raise BenchError(f"wrong result: rocblas-bench printed\n{printed}")
    dispatches = json.loads(report.read_text())["dispatches"]
    return [dispatch["seconds"] for dispatch in dispatches if dispatch["kernel"].startswith("Cijk_")]


def rocblas(target: str, element: str, rig: Rig) -> Iterator[Row]:
    """AMD's own kernel for a square GEMM."""
    yield rate_row(rig, f"rocBLAS {element} GEMM, {target}", min(rocblas_seconds(rig, target, element, SIZE)))


def first_gemm(rig: Rig) -> Iterator[Row]:
    """What translation adds to a program's first GEMM. A small one keeps that above the noise."""
    first, *later = rocblas_seconds(rig, "gfx90a", "f16", 500)
    yield Row("rocBLAS f16 GEMM at 500 cubed, first call", "ms", first * 1e3, "A later call", min(later) * 1e3)


def triton(target: str, element: str, rig: Rig) -> Iterator[Row]:
    """A Triton matmul, which the frameworks' test compiles, launches and checks."""
    if not all(map(importlib.util.find_spec, ("triton", "ml_dtypes"))):
        raise BenchError("Triton is missing; run `pip install triton==3.9.0 ml_dtypes`")
    report = rig.folder / "report.json"
    check = [*pinning(1), sys.executable, ROOT / "crates/wavetank/tests/clients/compilers/check.py", "triton"]
    check += ["--on", target, "--only", f"large-{element}", "--wavetank", rig.wavetank, "--out", rig.folder]

    def seconds() -> float:
        output([*check, "--threads", "1", "--report", report])
        return float(json.loads(report.read_text())["dispatches"][0]["seconds"])

    yield rate_row(rig, f"Triton {element} matmul, {target}", min(seconds() for _ in range(rig.rounds)))
