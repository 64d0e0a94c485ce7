"""Measures wavetank beside baselines from the same run, and prints a Markdown table."""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import debugging
import gemm
import hip
import libraries
import plot
import profiling
import programs
import riscv
import scaling
import translation
from harness import CORES, ROOT, BenchError, Rig, Row, has_avx512

BENCHMARKS: dict[str, Callable[[Rig], Iterator[Row]]] = {
    "gemm-f32": partial(gemm.speed, gemm.F32),
    "gemm-mfma": partial(gemm.speed, gemm.MFMA),
    "gemm-wmma": partial(gemm.speed, gemm.WMMA),
    "silicon": gemm.silicon_cost,
    "avx512": gemm.avx512_gain,
    **{f"everyday-{name}": partial(hip.everyday, name, title, count) for name, title, count in hip.EVERYDAY},
    "everyday-matvec": hip.matvec,
    "engines": hip.engines,
    "threads-gemm": scaling.gemm_threads,
    "threads-tiny": scaling.tiny_threads,
    "threads-short": scaling.short_threads,
    "grid": scaling.grid,
    "start": hip.start,
    "stored": hip.stored,
    "latency": hip.latency,
    "translation": translation.speed,
    "retarget": translation.to_other_gpus,
    "profile": profiling.cost,
    "debugger": debugging.cost,
    "plugin": gemm.plugin_cost,
    "riscv": riscv.speed,
}
LIBRARIES: dict[str, Callable[[Rig], Iterator[Row]]] = {
    **{f"llama-{target}": partial(programs.llama, target) for target in ("gfx90a", "gfx1100")},
    "rocblas-f16": partial(libraries.rocblas, "gfx90a", "f16"),
    "rocblas-bf16": partial(libraries.rocblas, "gfx90a", "bf16"),
    "rocblas-f32": partial(libraries.rocblas, "gfx1030", "f32"),
    "rocblas-first": libraries.first_gemm,
    **{
        f"triton-{target}-{element}": partial(libraries.triton, target, element)
        for target in ("gfx950", "gfx1250")
        for element in ("f16", "fp8")
    },
}
ALL = BENCHMARKS | LIBRARIES
PAGE = ROOT / "docs/results/performance.md"
BEGIN, END = "<!-- scripts/bench --write-docs rewrites from here -->\n", "<!-- to here -->\n"
HEADER = "| Name | Workload | wavetank | Baseline | Its figure | Ratio |\n|---|---|--:|---|--:|--:|"


def number(value: float) -> str:
    """Three significant digits, with no exponent."""
    return np.format_float_positional(value, precision=3, unique=False, fractional=False, trim="k").rstrip(".")


def table_line(name: str, row: Row) -> str:
    figure, baseline = (f"{number(value)} {row.unit}" for value in (row.figure, row.baseline))
    cells = [f"`{name}`", row.title, figure, row.baseline_title, baseline, number(row.figure / row.baseline)]
    return f"| {' | '.join(cells)} |"


def hardware_line(rounds: int) -> str:
    """The CPU, and how busy it was: other work spoils the speed-ups most."""
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    vectors = "AVX-512" if has_avx512() else "no AVX-512"
    return (
        f"{cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']}, {vectors}), {len(CORES)} cores; "
        f"numpy {np.__version__}; best of {rounds}; load average {os.getloadavg()[0]:.1f} at the start."
    )


def find_wavetank() -> Path:
    """The executable that $WAVETANK names, or else a fresh release build."""
    if name := os.environ.get("WAVETANK"):
        if path := shutil.which(name):
            return Path(path).resolve()
        raise BenchError(f"WAVETANK names {name}, which isn't an executable; unset it to build one")
    if not shutil.which("cargo"):
        raise BenchError("cargo is missing; install Rust with rustup, or set WAVETANK to a wavetank executable")
    command = ["cargo", "build", "--release", "--package", "wavetank", "--target-dir", "target"]
    if subprocess.run(command, cwd=ROOT, check=False).returncode != 0:
        raise BenchError("wavetank didn't build")
    return ROOT / "target/release/wavetank"


def write_docs(table: str) -> None:
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise BenchError(f"{PAGE} needs these two lines around its table:\n{BEGIN}{END}")
    PAGE.write_text(f"{before}{BEGIN}\n{table}\n\n{END}{after}", encoding="utf-8")


def parse_arguments() -> argparse.Namespace:
    names = ", ".join(ALL)
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__, epilog=f"Benchmarks: {names}")
    parser.add_argument("filters", nargs="*", metavar="FILTER", help="run only those whose names contain one of these")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="take the best of N (default: 3)")
    parser.add_argument("--libraries", action="store_true", help="also run llama.cpp, rocBLAS and Triton")
    parser.add_argument("--rocm", default="", metavar="COMMAND", help="a prefix that runs a command where rocBLAS is")
    parser.add_argument(
        "--llama", default="", metavar="COMMAND", help="a prefix that runs a command where llama.cpp is"
    )
    parser.add_argument("--model", type=Path, metavar="FILE", help="the GGUF model for llama.cpp")
    parser.add_argument(
        "--write-docs", action="store_true", help="run all, and put the table and plot in docs/results/performance.md"
    )
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.write_docs and arguments.filters:
        parser.error("--write-docs replaces the whole table, so it takes no filter")
    for text in arguments.filters:
        if not any(text in name for name in ALL):
            parser.error(f"no benchmark's name contains {text!r}; they are {names}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    has_libraries = arguments.libraries or arguments.write_docs
    names = [name for name in ALL if any(text in name for text in arguments.filters or [""])]
    names = [name for name in names if has_libraries or name in BENCHMARKS] or names
    wavetank = find_wavetank()
    lines, rows, failures = [hardware_line(arguments.rounds), "", HEADER], [], []
    print(*lines, sep="\n", flush=True)
    with tempfile.TemporaryDirectory(prefix="wavetank-bench-") as folder:
        rocm, llama = (tuple(shlex.split(prefix)) for prefix in (arguments.rocm, arguments.llama))
        rig = Rig(wavetank, arguments.rounds, Path(folder), rocm, llama, arguments.model)
        for name in names:
            try:
                for row in ALL[name](rig):
                    rows.append(row)
                    lines.append(table_line(name, row))
                    print(lines[-1], flush=True)
            except BenchError as error:
                failures.append(f"{name}: {error}")
    if failures:
        raise BenchError("\n".join(["some benchmarks gave no figure, and no page was written", *failures]))
    if arguments.write_docs:
        write_docs("\n".join(lines))
        PAGE.with_suffix(".svg").write_text(plot.chart(rows), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except BenchError as failure:
        sys.exit(f"error: {failure}")
