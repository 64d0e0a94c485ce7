"""Takes one fence, scope, barrier or wait at a time out of compiled kernels, and runs each mutant under `--check`.

See docs/results/correctness.md.
"""

import argparse
import importlib
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from case import Case

OWN_KERNELS = Path(__file__).resolve().parents[2] / "check"
OWN_TARGETS = ["gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"]
TRITON_CASES = {
    "gfx950": ["matmul-f16", "matmul-fp8", "descriptors-f16", "scaled-fp8-fp4"],
    "gfx1250": ["matmul-f16", "matmul-fp8", "descriptors-f16", "descriptors-fp8", "scaled-fp8-fp4"],
}
FENCE = re.compile(r"buffer_(wbl2|inv|wbinvl1|gl[01]_inv)|global_(wb|inv)")
WAIT = re.compile(r"s_waitcnt|s_wait_(load|store|ds|km|async|tensor)cnt")
SCOPE = re.compile(r" (sc0 sc1|sc1|scope:SCOPE_(DEV|SYS)|glc dlc|glc)\b")
SEEDS = 4
# Why a mutant that has no finding does no harm, model-labelled from its code: patterns for the target and kernel and
# for the instruction, how many such mutants a kernel may have, and the reason.
HARMLESS = [
    (" (message|relay|coherent)", "scope global_load", 1, "a first look at a flag, before the loop that awaits it"),
    ("gfx1201 (message|relay|coherent)", "scope global_store", 2, "stores go through to the one L2 cache anyway"),
    (" (reduction|transpose|gemm|scan|histogram|handover)", "fence", 3, "no data passes through global memory there"),
    (" last", "fence .*(gl0_inv|SCOPE_SE)", 2, "no data passes through global memory there"),
    (" transpose", "wait .*(vscnt|storecnt)", 1, "no data passes through global memory there"),
    (" handover", "wait", 2, "LDS keeps a wave's data and flag in order"),
    ("gfx12.* (transpose|gemm|last)", "wait s_wait_loadcnt 0x0", 2, "nothing that is used is outstanding"),
    (" relay", "wait", 3, "nothing that is used is outstanding"),
    (" triton-", "wait s_wait_(tensorcnt|asynccnt)", 3, "nothing that is used is outstanding"),
    (" triton-", "barrier", 4, "a neighbouring barrier and its wait order the same accesses"),
    (" triton-", "wait s_wait_dscnt 0x0", 4, "a neighbouring barrier and its wait order the same accesses"),
]


@dataclass(frozen=True)
class Mutant:
    """A kernel with some of its lines replaced."""

    kind: str
    lines: dict[int, str]

    def apply(self, original: list[str]) -> str:
        return "\n".join(self.lines.get(number, line) for number, line in enumerate(original)) + "\n"


def mutants(lines: list[str]) -> Iterator[Mutant]:
    """An instruction gives way to `s_nop`, so that no wait state goes missing with it."""
    # What follows the kernel is a copy of it, for other kernels to call.
    end = next(number for number, line in enumerate(lines) if line.startswith(".Lfunc_end"))
    for number, line in enumerate(lines[:end]):
        text = line.partition(";")[0].strip()
        if FENCE.match(text):
            yield Mutant("fence", {number: "s_nop 0"})
        elif WAIT.match(text):
            yield Mutant("wait", {number: "s_nop 0"})
        elif text == "s_barrier":
            yield Mutant("barrier", {number: "s_nop 0"})
        elif text == "s_barrier_signal -1":
            wait = next(later for later in range(number, len(lines)) if "s_barrier_wait" in lines[later])
            yield Mutant("barrier", {number: "s_nop 0", wait: "s_nop 0"})
        # An atomic's `glc` asks for its result.
        if text.startswith(("global_", "buffer_")) and SCOPE.search(text) and not ("atomic" in text and "glc" in text):
            yield Mutant("scope", {number: SCOPE.sub(" sc0" if "sc1" in text else "", text)})


def own_cases(target: str) -> Iterator[tuple[str, Case]]:
    """Each kernel alone, since the others' instructions never run."""
    for file, workgroups in (("barriers.cl", 2), ("fences.cl", 4)):
        flags = ["--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "-O2", "-S", "-o", "-", "-x", "cl", "-"]
        source = (OWN_KERNELS / file).read_text()
        for name in re.findall(r"^kernel void (\w+)", source, re.MULTILINE):
            alone = re.sub(rf"^kernel void (?!{name}\()", "static void ", source, flags=re.MULTILINE)
            alone = re.sub(r"^static void \w+\(global.*?^}$", "", alone, flags=re.MULTILINE | re.DOTALL)
            built = subprocess.run(["clang-22", *flags], input=alone, capture_output=True, text=True, check=True)
            yield name, Case(b"", (workgroups,), (256,), 0, ["out:out.npy:u32:4096"], assembly=built.stdout)


def triton_cases(target: str) -> Iterator[tuple[str, Case]]:
    cases = importlib.import_module("triton_cases").cases(target)
    for name in TRITON_CASES.get(target, []):
        case = cases[name]()
        # Triton's LLVM is newer than the assembler.
        assembly = re.sub(r"amdgpu[\d.]+-amd-amdhsa-unknown-", "amdgcn-amd-amdhsa--", case.assembly)
        assembly = re.sub(r".*\.amdhsa_(inst_pref_size|round_robin_scheduling).*", "", assembly)
        yield f"triton-{name}", replace(case, grid=(1, 1), assembly=assembly)


@dataclass(frozen=True)
class Rig:
    """Runs one case's mutants in a folder."""

    folder: Path
    command: list[str]

    def run(self, assembly: str, *flags: str) -> subprocess.CompletedProcess[str]:
        (self.folder / "kernel.s").write_text(assembly)
        command = [word.replace("kernel.hsaco", "kernel.s") for word in self.command]
        command += ["--threads", "1", "--timeout", "20", *flags]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def findings(self, assembly: str) -> set[str]:
        (self.folder / "report.json").unlink(missing_ok=True)
        launch = self.run(assembly, "--check", "--report", "report.json")
        if launch.returncode not in (0, 66):
            sys.exit(f"error: a mutant didn't run\n{launch.stderr}")
        return {finding["kind"] for finding in json.loads((self.folder / "report.json").read_text())["findings"]}

    def outputs(self, assembly: str, *flags: str) -> bytes | None:
        return (self.folder / "out.npy").read_bytes() if self.run(assembly, *flags).returncode == 0 else None


def verdicts(name: str, rig: Rig, lines: list[str]) -> Iterator[tuple[str, str]]:
    """Each mutant's kind, and what became of it. One that nothing finds must also give the original's results."""
    original, excused = rig.outputs("\n".join(lines)), Counter[int]()
    for mutant in mutants(lines):
        number, assembly = min(mutant.lines), mutant.apply(lines)
        if rig.findings(assembly):
            yield mutant.kind, "found"
            continue
        if rig.outputs(Mutant("trap", {number: "s_trap 2"}).apply(lines)) is not None:
            yield mutant.kind, "harmless: it never runs"
            continue
        text = f"{mutant.kind} {lines[number].strip()}"
        rules = [
            rule
            for rule, (kernel, instruction, most, _) in enumerate(HARMLESS)
            if re.search(kernel, name) and re.match(instruction, text) and excused[rule] < most
        ]
        if rules and all(rig.outputs(assembly, "--shuffle", str(seed)) == original for seed in range(SEEDS)):
            excused[rules[0]] += 1
            yield mutant.kind, f"harmless: {HARMLESS[rules[0]][3]}"
        else:
            print(f"missed in {name}, line {number + 1}: {text}", flush=True)
            yield mutant.kind, "missed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--on", nargs="+", default=OWN_TARGETS, metavar="TARGET")
    parser.add_argument("--only", type=re.compile, default="", help="a pattern for the names of kernels")
    parser.add_argument("--triton", action="store_true", help="mutate Triton's GEMMs, and not our own kernels")
    parser.add_argument("--wavetank", type=Path, default="target/release/wavetank")
    options = parser.parse_args()
    counts = Counter[tuple[str, str]]()
    for target in options.on:
        for name, case in triton_cases(target) if options.triton else own_cases(target):
            if options.only.search(name):
                with tempfile.TemporaryDirectory() as folder:
                    rig = Rig(Path(folder), case.write(Path(folder), str(options.wavetank.resolve())))
                    if kinds := rig.findings(case.assembly):
                        sys.exit(f"error: {name} has findings on {target} as it is: {kinds}")
                    counts.update(verdicts(f"{target} {name}", rig, case.assembly.splitlines()))
    for (kind, verdict), count in sorted(counts.items()):
        print(f"{count:5} {kind:8} {verdict}")
    found, missed = (
        sum(count for (_, it), count in counts.items() if it == verdict) for verdict in ("found", "missed")
    )
    print(f"{found} of {found + missed} mutants that may do harm are found")
    return 0 if found and found >= 0.95 * (found + missed) else 1


if __name__ == "__main__":
    sys.exit(main())
