"""`--engine cuda` by kernel time, beside cuBLAS and a copy on the same card. The baselines come from PyTorch."""

import argparse
import importlib
import json
import runpy
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemm import F32, MFMA, TILE, WMMA, Gemm
from harness import KERNELS, ROOT, BenchError, Row, code_object, output

SIZE = 4096
ADD_COUNT = 1 << 26
ADD_TARGETS = ["gfx90a", "gfx1100"]
# N, K, C, the input's height and width, and the filter's: a 2048 x 9216 x 1024 product.
CONVOLUTION = (16, 2048, 1024, 8, 8, 3, 3, 1, 1, 1, 1)

Array = NDArray[Any]


@dataclass(frozen=True)
class Card:
    """The wavetank under test, PyTorch, and a folder for files."""

    wavetank: Path
    torch: Any
    rounds: int
    folder: Path

    def baseline_seconds(self, work: Callable[[], object]) -> float:
        """The best of many times, on the card's clock."""
        times: list[float] = []
        for _ in range(20):
            start, end = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            work()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end) / 1000)
        return min(times)

    def cublas(self, element: str) -> float:
        """TFLOP/s of a square product, with TF32 off."""
        self.torch.backends.cuda.matmul.allow_tf32 = False
        a, b = self.torch.rand(2, SIZE, SIZE, device="cuda", dtype=getattr(self.torch, element)) - 0.5
        return 2 * SIZE**3 / 1e12 / self.baseline_seconds(lambda: a @ b)

    def seconds(self, file: Path, shape: Sequence[str], arguments: Sequence[Array | str], expected: Array) -> float:
        """The best kernel time. The argument "out" is the result, which must be exactly as expected."""
        words = []
        for index, argument in enumerate(arguments):
            if not isinstance(argument, str):
                np.save(self.folder / f"{index}.npy", argument)
            elif argument == "out":
                argument = f"out:out.npy:f{8 * expected.itemsize}:{'x'.join(map(str, expected.shape))}"
            words.append(f"--arg={argument}" if isinstance(argument, str) else f"--arg=in:{index}.npy")
        command: list[str | Path] = ["env", "--chdir", self.folder, self.wavetank, "launch", file, *shape]
        times: list[float] = []
        for _ in range(self.rounds):
            output([*command, "--engine", "cuda", "--report", "report.json", *words])
            [dispatch] = json.loads((self.folder / "report.json").read_text())["dispatches"]
            if dispatch["engine"] != "cuda" or not np.array_equal(np.load(self.folder / "out.npy"), expected):
                raise BenchError(f"{file.name} gave a wrong result, or ran on the CPU: {dispatch}")
            times.append(dispatch["kernel_seconds"])
            print(f"{file.name}: {times[-1]:.6f} s of {dispatch['seconds']:.3f} s", file=sys.stderr)
        return min(times)


def integers(most: int, shape: tuple[int, ...], element: str) -> Array:
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(shape[0] + most).integers(-most, most + 1, shape, np.int16).astype(element)


def additions(card: Card) -> Iterator[Row]:
    """Bytes read and written a second."""
    a, b = integers(1000, (2, ADD_COUNT), "float32")
    source, destination = card.torch.rand(2, ADD_COUNT, device="cuda")
    copy = 8 * ADD_COUNT / 1e9 / card.baseline_seconds(lambda: destination.copy_(source))
    for target in ADD_TARGETS:
        shape = ["--grid", str(ADD_COUNT // 256), "--block", "256"]
        seconds = card.seconds(code_object(KERNELS / "add.cl", target), shape, [a, b, "out", f"u32:{ADD_COUNT}"], a + b)
        yield Row(f"Vector add, {target}", "GB/s", 12 * ADD_COUNT / 1e9 / seconds, "Copy", copy)


def product(card: Card, gemm: Gemm) -> Iterator[Row]:
    """One of the project's own GEMMs."""
    a, b = integers(8, (2, SIZE, SIZE), gemm.element)
    shape = ["--grid", f"{SIZE // TILE},{SIZE // TILE}", "--block", "256"]
    expected = a.astype(np.float32) @ b.astype(np.float32).T
    file = code_object(KERNELS / gemm.source, gemm.target)
    seconds = card.seconds(file, shape, [a, b, "out", f"u32:{SIZE}"], expected)
    yield Row(gemm.title, "TFLOP/s", 2 * SIZE**3 / 1e12 / seconds, f"cuBLAS {gemm.element}", card.cublas(gemm.element))


def sgemm(card: Card, file: Path) -> Iterator[Row]:
    """Kernel 8 of seb-v/fp32_sgemm_amd, which reads a little past A and B."""
    a, b = integers(4095, (SIZE + 1, SIZE), "float32"), integers(1, (SIZE + 8, SIZE), "float32")
    arguments: list[Array | str] = ["out", a, b, f"i32:{SIZE}", "f32:1", "f32:0"]
    seconds = card.seconds(file, ["--grid", "32,32", "--block", "128"], arguments, a[:SIZE] @ b[:SIZE])
    yield Row(
        "Assembly SGEMM, gfx1100", "TFLOP/s", 2 * SIZE**3 / 1e12 / seconds, "cuBLAS float32", card.cublas("float32")
    )


def convolution(card: Card, file: Path, recipe: Path) -> Iterator[Row]:
    """Composable Kernel's backward-weight convolution, with the script that makes its arguments."""
    functions = runpy.run_path(str(recipe))
    by_value, grid, kernel = functions["launch"](*CONVOLUTION)
    gradient, image, expected = functions["reference"](*CONVOLUTION)
    shape = ["--kernel", str(kernel), "--grid", str(grid), "--block", "256"]
    seconds = card.seconds(file, shape, [gradient, image, "out", *(f"bytes:{it.hex()}" for it in by_value)], expected)
    work = 2 * expected.size * gradient[..., 0].size / 1e12
    yield Row("f16 MFMA convolution, gfx908", "TFLOP/s", work / seconds, "cuBLAS float16", card.cublas("float16"))


def main() -> int:
    """Prints the table, and gives the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wavetank", type=Path, default=ROOT / "target/release/wavetank")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--build", action="store_true", help="only build the kernels, for a machine without clang")
    parser.add_argument("--sgemm", type=Path, metavar="FILE", help=sgemm.__doc__)
    parser.add_argument("--convolution", type=Path, nargs=2, metavar=("FILE", "SCRIPT"), help=convolution.__doc__)
    options = parser.parse_args()
    if options.build:
        for source, target in [("add.cl", it) for it in ADD_TARGETS] + [
            (it.source, it.target) for it in (F32, MFMA, WMMA)
        ]:
            print(code_object(KERNELS / source, target))
        return 0

    torch, status = importlib.import_module("torch"), 0
    print(f"{torch.cuda.get_device_name()}\n\n| Kernel | wavetank | Baseline | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        card = Card(options.wavetank.resolve(), torch, options.rounds, Path(folder))
        parts = [sgemm(card, options.sgemm.resolve())] if options.sgemm else []
        parts += [convolution(card, *(path.resolve() for path in options.convolution))] if options.convolution else []
        for part in [*parts, additions(card), *(product(card, gemm) for gemm in (F32, MFMA, WMMA))]:
            try:
                for row in part:
                    figures = f"{row.figure:.4g} {row.unit} | {row.baseline_title}, {row.baseline:.4g}"
                    print(f"| {row.title} | {figures} | {row.figure / row.baseline:.2f} |", flush=True)
            except BenchError as error:
                print(f"error: {error}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
