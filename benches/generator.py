#!/usr/bin/env python3
"""The generator's kernels beside others, by what they execute. docs/results/code-quality.md has the results.

generator.py tensile      GEMMs on gfx90a beside the installed rocBLAS, which needs kernels for that GPU
generator.py references   the problems of the two published kernels that docs/results/code-quality.md compares with

It uses $WAVETANK, or else target/release/wavetank. With $GENERATOR, that command writes the kernels.
"""

import ctypes
import ctypes.util
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import ROOT, output

WAVETANK = Path(os.environ.get("WAVETANK", ROOT / "target/release/wavetank")).resolve()
GENERATOR = Path(os.environ.get("GENERATOR", WAVETANK)).resolve()
SCRIPT = Path(__file__).resolve()
TYPES = {"f32": np.float32, "f16": np.float16}
# M, N and K of column-major matrices, neither transposed.
SHAPES = [(2048, 2048, 2048), (4096, 16, 4096), (64, 8192, 1024)]
PRODUCTS = [(element, *shape) for element in TYPES for shape in SHAPES]
# Images, filters, channels, and the size of the square images.
CONVOLUTIONS = [(16, 2048, 1024, 8), (8, 256, 256, 4), (16, 256, 256, 4), (8, 256, 256, 2)]
MEASURE = ["--threads", "1", "--report", "report.json"]
PROFILE = ["--profile", "profile.html"]

Json = dict[str, Any]


def dispatches() -> list[Json]:
    return list(json.loads(Path("report.json").read_text())["dispatches"])


def generate(problem: str, element: str) -> tuple[Json, list[NDArray[np.float32]]]:
    """Writes the kernels, and inputs of small integers, whose sums are exact."""
    recipe = json.loads(output([GENERATOR, "generate", *problem.split(), "--type", element, "-o", "k.s", "--json"]))
    inputs = [
        np.random.default_rng(seed).integers(-1, 2, recipe["shapes"][name], np.int8) for seed, name in enumerate("ab")
    ]
    for name, values in zip("abc", [*inputs, np.zeros(recipe["shapes"]["d"])], strict=True):
        np.save(name, values.astype(TYPES[element]))
    return recipe, [values.astype(np.float32) for values in inputs]


def launch(kernel: Json, groups: int, flags: list[str]) -> Json:
    arguments = [word for argument in kernel["arguments"] for word in ("--arg", argument["value"])]
    sizes = ["--grid", str(groups), "--block", str(kernel["block"][0])]
    output([WAVETANK, "launch", kernel["file"], *sizes, *MEASURE, *flags, *arguments])
    return dispatches()[0]


def totals(runs: list[Json]) -> tuple[int, int]:
    """Wave instructions, and bytes to and from global memory."""
    traffic = [run["profile"]["global"] for run in runs]
    return sum(run["wave_instructions"] for run in runs), sum(it["bytes_read"] + it["bytes_written"] for it in traffic)


def call_rocblas() -> None:
    """Each product once, with f32 sums and beta = 0. One process does them all, as loading rocBLAS is slow."""
    hip, blas = (ctypes.CDLL(ctypes.util.find_library(name)) for name in ("amdhip64", "rocblas"))
    handle, one, zero = ctypes.c_void_p(), ctypes.c_float(1), ctypes.c_float(0)
    a, b, c = buffers = [ctypes.c_void_p() for _ in range(3)]
    statuses = [hip.hipMalloc(ctypes.byref(buffer), ctypes.c_size_t(64 << 20)) for buffer in buffers]
    statuses.append(blas.rocblas_create_handle(ctypes.byref(handle)))
    no_transpose, codes = 111, {"f16": 150, "f32": 151}
    for element, m, n, k in PRODUCTS:
        code = codes[element]
        product = [ctypes.byref(one), a, code, m, b, code, k]
        result = [ctypes.byref(zero), c, code, m, c, code, m, codes["f32"]]
        statuses.append(blas.rocblas_gemm_ex(handle, no_transpose, no_transpose, m, n, k, *product, *result, 0, 0, 0))
        # This small kernel of another kind marks the end of a product's dispatches.
        statuses += [blas.rocblas_sswap(handle, 1, a, 1, b, 1), hip.hipDeviceSynchronize()]
    if any(statuses):
        sys.exit(f"HIP or rocBLAS failed: {statuses}")


def tensile() -> None:
    output([WAVETANK, "run", "--gpu", "gfx90a", *MEASURE, *PROFILE, "--", sys.executable, SCRIPT, "call-rocblas"])
    theirs: list[list[Json]] = [[]]
    for run in dispatches():
        if "swap" in run["kernel"]:
            theirs.append([])
        elif run["kernel"].startswith("Cijk"):
            theirs[-1].append(run)
    print("| Type | M, N, K | Tile | Tensile's | Instructions | Tensile's | Ratio | MB | Tensile's | Ratio |")
    print("|---|---|---|---|--:|--:|--:|--:|--:|--:|")
    for (element, m, n, k), runs in zip(PRODUCTS, theirs[:-1], strict=True):
        # Row-major, the same memory holds the transposes, and so the factors change places.
        recipe, (a, b) = generate(f"gemm -m {n} -n {m} -k {k} --beta 0 --split-k auto --target gfx90a", element)
        ours = [launch(kernel, kernel["grid"][0], PROFILE) for kernel in recipe["kernels"]]
        if not np.array_equal(np.load("d.npy"), a @ b):
            sys.exit(f"{element} {m} {n} {k}: the result differs from numpy's")
        (count, moved), (their_count, their_moved) = totals(ours), totals(runs)
        columns, rows, depth = recipe["tile"]
        tile = f"{rows}x{columns}x{depth}" + (", split" if len(ours) > 1 else "")
        their_tile = next(word[2:] for run in runs for word in run["kernel"].split("_") if word.startswith("MT"))
        print(
            f"| {element} | {m}, {n}, {k} | {tile} | {their_tile} | {count:,} | {their_count:,} | {count / their_count:.2f} "
            f"| {moved / 1e6:.1f} | {their_moved / 1e6:.1f} | {moved / their_moved:.2f} |"
        )


def references() -> None:
    problems = [("gemm -m 4096 -n 4096 -k 4096 --target gfx1100", "f32")]
    for images, filters, channels, size in CONVOLUTIONS:
        shape = f"--images {images} --filters {filters} --channels {channels} --size {size} --window 3 --pad 1"
        problems += [(f"conv backward-weight {shape} --target gfx908{tile}", "f16") for tile in ("", " --tile 256")]
    for problem, element in problems:
        recipe, _ = generate(problem, element)
        kernel = recipe["kernels"][0]
        # No tile is ragged and no branch depends on the data, so one workgroup stands for all.
        each, groups = launch(kernel, 1, [])["wave_instructions"], kernel["grid"][0]
        print(f"{problem}: {groups} tiles of {recipe['tile']}, {each:,} instructions each, {each * groups:,} in all")


if __name__ == "__main__":
    tasks = {"tensile": tensile, "references": references, "call-rocblas": call_rocblas}
    if len(sys.argv) != 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        tasks[sys.argv[1]]()
