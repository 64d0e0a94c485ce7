"""Building workloads, running them, and the rows that their measurements make."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KERNELS = ROOT / "benches/kernels"
CORES = sorted(os.sched_getaffinity(0))
DEBIAN_PACKAGES = {
    "clang-22": "clang-22",
    "hipcc": "hipcc",
    "taskset": "util-linux",
    "time": "time",
    "qemu-riscv64": "qemu-user",
}

Command = Sequence[str | Path]


class BenchError(Exception):
    """A missing tool, a failed command or a wrong result."""


@dataclass(frozen=True)
class Row:
    """A line of the table. The ratio is always wavetank's figure over the baseline's."""

    title: str
    unit: str
    figure: float
    baseline_title: str
    baseline: float


@dataclass(frozen=True)
class Dispatch:
    """What `--report` says of a kernel's run."""

    seconds: float
    instructions: int


def has_avx512() -> bool:
    return "avx512f" in Path("/proc/cpuinfo").read_text().split()


def tool(name: str) -> str:
    """The path of a program that must be installed."""
    path = shutil.which(name)
    if path is None:
        raise BenchError(f"{name} is missing; Debian's package is {DEBIAN_PACKAGES[name]}")
    return path


def output(command: Command) -> str:
    """Runs a command that must succeed, and gives what it printed."""
    result = subprocess.run(command, input="", capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        words = shlex.join(map(str, command))
        raise BenchError(f"`{words}` ended with status {result.returncode}\n{result.stdout}{result.stderr}".strip())
    return result.stdout


def pinning(threads: int) -> Command:
    """A prefix that keeps a one-thread run on one core, its helper threads included."""
    return [tool("taskset"), "--cpu-list", str(CORES[-1])] if threads == 1 else []


def build(compiler: str, flags: Sequence[str], source: Path, headers: Sequence[Path] = ()) -> Path:
    """Compiles a source file, unless target/bench holds the result already."""
    key = hashlib.sha256(repr((compiler, flags)).encode())
    for file in [source, *headers, *sorted(KERNELS.glob("*.h"))]:
        key.update(file.read_bytes())
    built = ROOT / "target/bench" / f"{source.stem}-{key.hexdigest()[:16]}"
    if not built.exists():
        built.parent.mkdir(parents=True, exist_ok=True)
        unfinished = built.with_suffix(f".{os.getpid()}")
        # hipcc hands its arguments to a shell, so they must not hold the checkout's path.
        command = [tool(compiler), *flags, source.name, "-o", os.path.relpath(unfinished, source.parent)]
        output(["env", "--chdir", source.parent, *command])
        unfinished.replace(built)
    return built


def code_object(source: Path, target: str) -> Path:
    """Builds OpenCL C or assembly text for `launch`."""
    flags = ["--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "-O3", "-c", "-Qunused-arguments"]
    return build("clang-22", flags, source)


def hip_program(name: str) -> Path:
    """Builds a HIP program for `run`, with its host code vectorised for the CPUs that the JIT needs."""
    flags = ["-O3", "-std=c++17", "--offload-arch=gfx90a", "-Xarch_host", "-march=x86-64-v3", "-pthread"]
    return build("hipcc", flags, KERNELS / name)


@dataclass(frozen=True)
class Rig:
    """The wavetank under test, how often each measurement is made, a folder for its files, and what others wrote."""

    wavetank: Path
    rounds: int
    folder: Path
    rocm: tuple[str, ...]
    llama: tuple[str, ...]
    model: Path | None

    def launch(
        self,
        file: Path,
        grid: str,
        block: int,
        arguments: Sequence[str],
        *,
        threads: int = 1,
        engine: str = "jit",
        prefix: Command = (),
        flags: Command = (),
    ) -> Dispatch:
        """Runs a file's only kernel once. Paths in `arguments` are relative to the folder."""
        command = [*prefix, *pinning(threads), "env", "--chdir", self.folder, self.wavetank, "launch", file]
        command += ["--grid", grid, "--block", str(block), "--threads", str(threads), "--engine", engine, *flags]
        output([*command, "--report", "report.json", *(f"--arg={argument}" for argument in arguments)])
        [dispatch] = json.loads((self.folder / "report.json").read_text())["dispatches"]
        return Dispatch(dispatch["seconds"], dispatch["wave_instructions"])

    def run_command(self, program: Command, engine: str = "jit", threads: int = 1) -> Command:
        """The command that runs a HIP program."""
        return [*pinning(threads), self.wavetank, "run", "--threads", str(threads), "--engine", engine, "--", *program]

    def memory_meter(self) -> Command:
        """A prefix that records a command's peak memory. A child of our own would inherit this process's peak."""
        return [tool("time"), "--format=%M", "--output", self.folder / "memory"]

    def peak_megabytes(self) -> float:
        """What `memory_meter` last recorded."""
        return int((self.folder / "memory").read_text()) * 1024 / 1e6
