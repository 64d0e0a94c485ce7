"""Whole programs that other people wrote, beside their own CPU paths."""

import json
import resource
from collections.abc import Iterator
from functools import cache

from harness import BenchError, Command, Rig, Row, output, pinning

PROMPT = "The three most important ideas in computer science are"
TOKENS = 24


def best_completion(rig: Rig, prefix: Command, gpu_layers: int) -> tuple[float, str]:
    """The least CPU time of llama.cpp's whole process, and the text that it wrote."""
    if not rig.model:
        raise BenchError("llama.cpp needs a model; name a GGUF file with --model")
    command: Command = [*rig.llama, *pinning(1), *prefix, "llama-completion", "--model", rig.model, "--prompt", PROMPT]
    flags = f"-no-cnv --temp 0 -t 1 -c 256 --no-warmup -n {TOKENS} -ngl {gpu_layers}".split()

    def measure() -> tuple[float, str]:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        text = output([*command, *flags])
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, text

    return min(measure() for _ in range(rig.rounds))


@cache
def native_completion(rig: Rig) -> tuple[float, str]:
    return best_completion(rig, [], 0)


def llama(target: str, rig: Rig) -> Iterator[Row]:
    """Text from a language model, with every layer on the GPU."""
    native, expected = native_completion(rig)
    report = rig.folder / "report.json"
    run: Command = [rig.wavetank, "run", "--gpu", target, "--threads", "1", "--report", report, "--"]
    emulated, text = best_completion(rig, run, 99)
    if not json.loads(report.read_text())["dispatches"]:
        raise BenchError("llama.cpp ran nothing on the GPU; Debian's package for that is libggml0-backend-hip")
    if text != expected:
        raise BenchError(f"wrong result: llama.cpp wrote\n{text}\nand its CPU back end\n{expected}")
    yield Row(f"llama.cpp, {TOKENS} tokens, {target}", "s of CPU", emulated, "Its CPU back end", native)
