#!/usr/bin/env python3
"""Runs a random sample of the cases of GoogleTest programs under `wavetank run`, and counts what becomes of them.

sample.py --each 2 --run '--gpu gfx942' /usr/libexec/rocm/librocprim-tests/test_*
"""

import argparse
import os
import random
import re
import resource
import shlex
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

WAVETANK = os.environ.get("WAVETANK", "wavetank")
ENDINGS = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}


def cases_of(command: list[str], pattern: str) -> list[str]:
    flags = ["--gtest_list_tests", f"--gtest_filter={pattern}"]
    listing = subprocess.run([*command, *flags], capture_output=True, check=False)
    suite, cases = "", []
    for line in listing.stdout.decode(errors="replace").splitlines():
        name = line.partition("#")[0].strip()
        if not line.startswith(" "):
            suite = name
        elif suite.endswith(".") and "DISABLED_" not in suite + name:
            cases.append(suite + name)
    return cases


def allow(process: int, seconds: int) -> None:
    """Has the system end a process once it has used so much more CPU time."""
    try:
        fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
        used = (int(fields[11]) + int(fields[12])) // os.sysconf("SC_CLK_TCK")
        resource.prlimit(process, resource.RLIMIT_CPU, (used + seconds, resource.RLIM_INFINITY))
    except (FileNotFoundError, ProcessLookupError):
        pass


def outcomes(run: list[str], program: list[str], cases: list[str], seconds: int) -> Iterator[tuple[str, str]]:
    """Each case with its outcome. A program that ends early is started again for the rest."""
    left = set(cases)
    while left:
        wrapper = ["sh", "-c", 'ulimit -c 0; echo $$; exec "$@"', "-"]
        command = [*run, *wrapper, *program, "--gtest_color=no", "--gtest_filter=" + ":".join(left)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace") as process:
            assert process.stdout
            inner, running = int(process.stdout.readline()), None
            for line in process.stdout:
                if started := re.search(r"\[ RUN +\] (\S+)", line):
                    running = started[1]
                    allow(inner, seconds)
                elif (ended := re.search(r"\[ +(OK|FAILED|SKIPPED) +\] ([^\s,]+)", line)) and ended[2] == running:
                    left.discard(ended[2])
                    running = None
                    yield ended[2], ENDINGS[ended[1]]
        if running:
            left.discard(running)
            yield running, "too long" if process.returncode == -signal.SIGXCPU else "failed"
        else:
            yield from ((case, "not reported") for case in left)
            if process.returncode not in (0, 1):
                print(f"{program[0]} ended with {process.returncode}", flush=True)
            return


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", help="each may have arguments, in quotes")
    parser.add_argument("--run", default="", help="flags for `wavetank run`")
    parser.add_argument("--each", type=int, required=True, help="cases of each program")
    parser.add_argument("--filter", default="*", help="as --gtest_filter, the cases to draw from")
    parser.add_argument("--seconds", type=int, default=10, help="of CPU time for one case")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    run, counts = [WAVETANK, "run", *shlex.split(options.run), "--"], Counter[str]()
    for program in map(shlex.split, options.programs):
        cases = cases_of([*run, *program], options.filter)
        chosen = random.Random(f"{options.seed} {Path(program[0]).name}").sample(cases, min(options.each, len(cases)))
        if not cases:
            print(f"{program[0]} lists no case", flush=True)
        for case, outcome in outcomes(run, program, chosen, options.seconds):
            counts[outcome] += 1
            if outcome != "passed":
                print(f"{outcome}: {Path(program[0]).name} {case}", flush=True)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())), f"in {seconds:.0f} s of CPU")
    return int(counts["failed"] > 0 or counts["passed"] == 0)


if __name__ == "__main__":
    sys.exit(main())
