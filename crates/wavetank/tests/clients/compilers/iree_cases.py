"""Compiles one-dispatch MLIR functions with `iree-compile`, and reads the launch's sizes from its dumps."""

import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np

import answers
from answers import noise
from case import Answer, Array, Case

TYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}


def only_match(pattern: str, text: str) -> str:
    matches: list[str] = re.findall(pattern, text)
    if len(matches) != 1:
        raise ValueError(f"expected one dispatch, but IREE's dump has {len(matches)} matches of {pattern}")
    return matches[0]


def build(target: str, source: str, arguments: list[Array | Answer | str]) -> Case:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "main.mlir").write_text(source)
        command = ["iree-compile", "main.mlir", "--iree-hal-target-device=hip", f"--iree-rocm-target={target}"]
        command += ["--iree-hal-dump-executable-binaries-to=.", "--dump-compilation-phases-to=."]
        command += ["--compile-to=hal", "--mlir-disable-threading"]
        host = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
        (code,) = (path.read_bytes() for path in folder.glob("*.hsaco"))
        (device,) = (path.read_text() for path in folder.glob("*.executable-targets.mlir"))
    grid = re.findall(r"%c(\d+)", only_match(r"workgroups\(\[(.*?)\]\)", host))
    block = re.findall(r"\d+", only_match(r"rocdl.reqd_work_group_size = array<i32: (.*?)>", device))
    return Case(code, tuple(map(int, grid)), tuple(map(int, block)), 0, arguments)


def matmul(target: str, element: str, m: int, n: int, k: int) -> Case:
    left, right, out = f"tensor<{m}x{k}x{element}>", f"tensor<{k}x{n}x{element}>", f"tensor<{m}x{n}xf32>"
    source = f"""
        func.func @main(%a: {left}, %b: {right}) -> {out} {{
          %zero = arith.constant dense<0.0> : {out}
          %c = linalg.matmul ins(%a, %b : {left}, {right}) outs(%zero : {out}) -> {out}
          return %c : {out}
        }}"""
    a, b = noise(1, TYPES[element], m, k), noise(2, TYPES[element], k, n)
    return build(target, source, [a, b, answers.matmul(a, b)])


def softmax(target: str) -> Case:
    rows = "tensor<37x1024xf32>"
    source = f"""
        func.func @main(%x: {rows}) -> {rows} {{
          %empty = tensor.empty() : {rows}
          %y = linalg.softmax dimension(1) ins(%x : {rows}) outs(%empty : {rows}) -> {rows}
          return %y : {rows}
        }}"""
    x = noise(1, np.float32, 37, 1024)
    return build(target, source, [x, answers.softmax(x)])


def attention(target: str) -> Case:
    heads, out, axes = "tensor<2x256x64xf16>", "tensor<2x256x64xf32>", "(head, query, depth, key, column)"
    indices = ["head, query, depth", "head, key, depth", "head, key, column", "", "head, query, column"]
    maps = ", ".join(f"affine_map<{axes} -> ({index})>" for index in indices)
    source = f"""
        func.func @main(%q: {heads}, %k: {heads}, %v: {heads}) -> {out} {{
          %scale = arith.constant 0.125 : f16
          %empty = tensor.empty() : {out}
          %o = iree_linalg_ext.attention <indexing_maps = [{maps}]>
              ins(%q, %k, %v, %scale : {heads}, {heads}, {heads}, f16) outs(%empty : {out}) {{
            ^bb0(%score: f32):
              iree_linalg_ext.yield %score : f32
          }} -> {out}
          return %o : {out}
        }}"""
    q, k, v = (noise(seed, np.float16, 2, 256, 64) for seed in range(3))
    return build(target, source, [q, k, v, answers.attention(q, k, v, 0.125, causal=False)])


def cases(target: str) -> dict[str, Callable[[], Case]]:
    """The cases for one target, by name."""
    return {
        "softmax": partial(softmax, target),
        "attention": partial(attention, target),
        "matmul-f32": partial(matmul, target, "f32", 128, 192, 256),
        "matmul-f16": partial(matmul, target, "f16", 128, 192, 256),
        "matmul-bf16-ragged": partial(matmul, target, "bf16", 100, 172, 250),
    }
