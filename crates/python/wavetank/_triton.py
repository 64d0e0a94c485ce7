"""Triton kernels. Triton itself is imported only to compile one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Unpack

from . import _native
from ._arrays import Memory, memory_of
from ._module import Module, Options, Size, sizes_of
from ._results import Run

_FLOAT_TYPES = {"fp16": "half", "bf16": "__bf16", "fp32": "float", "f32": "float", "fp64": "double"}


def _leaves(kind: Any, value: Any) -> Iterator[tuple[str, Any]]:
    """The values that reach the kernel, each with its type in Triton's spelling."""
    if isinstance(kind, tuple):
        for part, item in zip(kind, value, strict=True):
            yield from _leaves(part, item)
    elif kind.startswith("tensordesc"):
        raise TypeError("tensor descriptors can't be passed; make them in the kernel, with tl.make_tensor_descriptor")
    elif kind != "constexpr":
        yield kind, value


class TritonKernel:
    """What `triton.compile` gave for a `hip` target. `kernel[grid](...)` launches it."""

    def __init__(self, compiled: Any, **options: Unpack[Options]) -> None:
        if "hsaco" not in compiled.asm:
            raise ValueError('it wasn\'t compiled for an AMD GPU; use a target such as GPUTarget("hip", "gfx942", 64)')
        self.compiled = compiled
        self._kernel = Module.from_bytes(compiled.asm["hsaco"], **options).kernel()
        source = compiled.src
        names = source.fn.arg_names if hasattr(source, "fn") else source.signature
        self._kinds = [source.signature.get(name, "constexpr") for name in names]

    def __getitem__(self, grid: Size) -> Callable[..., Run]:
        """The launch takes the function's arguments in order, with all of the constant ones or with none."""
        return lambda *arguments: self._launch(sizes_of(grid), arguments)

    def _launch(self, grid: list[int], arguments: tuple[Any, ...]) -> Run:
        kinds, facts = self._kinds, self.compiled.metadata
        if len(arguments) != len(kinds):
            kinds = [kind for kind in kinds if kind != "constexpr"]
        if len(arguments) != len(kinds):
            raise TypeError(f"`{facts.name}` takes {len(kinds)} arguments beside constants, but got {len(arguments)}")
        leaves = list(_leaves(tuple(kinds), arguments))
        parameters = self._kernel.parameters or []
        for index, (kind, value) in enumerate(leaves):
            parameters[index] = replace(parameters[index], type=_FLOAT_TYPES.get(kind, "long"))
            if kind.startswith("*") and (memory := memory_of(value)):
                _check_element(index, kind, memory)

        # Triton appends pointers to global and to profiling scratch.
        grid[0] *= facts.num_ctas
        sizes = [getattr(facts, f"{name}_scratch_size", 0) or 0 for name in ("global", "profile")]
        scratch = [_zeros(size * math.prod(grid)) for size in sizes][: len(parameters) - len(leaves)]
        return self._kernel(
            *(value for _, value in leaves),
            *scratch,
            grid=grid,
            block=facts.num_warps * facts.target.warp_size,
            lds=facts.shared,
            cluster=facts.num_ctas if facts.num_ctas > 1 else None,
            strided=True,
        )


def _zeros(size: int) -> Any:
    if size == 0:
        return None
    import numpy

    return numpy.zeros(size, numpy.uint8)


def _check_element(index: int, kind: str, memory: Memory) -> None:
    from triton.runtime.jit import mangle_type

    wanted, given = kind.lstrip("*k"), mangle_type(_Tensor(memory)).lstrip("*")
    # numpy has no narrow floats of its own, so their bits may come as unsigned integers.
    alternative = "u8" if wanted.startswith("fp8") else {"bf16": "u16", "i1": "u1"}.get(wanted)
    if given not in (wanted, alternative):
        raise TypeError(f"pointer {index} was compiled for {kind}, but the array holds {memory.dtype}")


@dataclass(frozen=True)
class _Tensor:
    """An array, with what Triton asks of a tensor in order to specialise."""

    memory: Memory

    @property
    def dtype(self) -> str:
        return self.memory.dtype

    def data_ptr(self) -> int:
        return self.memory.pointer

    def ptr_range(self) -> int:
        # Buffer instructions can't reach below the pointer.
        return self.memory.size if self.memory.start == self.memory.pointer else 1 << 63


def _as_tensors(value: Any) -> Any:
    if isinstance(value, tuple):
        items = [_as_tensors(item) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    memory = memory_of(value)
    return value if memory is None else _Tensor(memory)


class TritonFunction:
    """A `@triton.jit` function on an emulated GPU. `function[grid](...)` compiles and launches it as Triton would."""

    def __init__(self, function: Any, **options: Unpack[Options]) -> None:
        from triton.backends.compiler import GPUTarget
        from triton.compiler import make_backend
        from triton.runtime.jit import JITFunction, create_function_from_signature

        if not isinstance(function, JITFunction):
            raise TypeError("give a @triton.jit function; that of an autotuned one is its `.fn`")
        if not (gpu := options.get("gpu")):
            raise TypeError('name the GPU to compile for, as in gpu="mi300x"')
        processor = _native.target_of(gpu)
        self._function, self._options = function, options
        self._target = GPUTarget("hip", processor, 64 if processor.startswith("gfx9") else 32)
        self._backend = make_backend(self._target)
        self._bind = create_function_from_signature(function.signature, function.params, self._backend)
        self._kernels: dict[str, TritonKernel] = {}

    def __getitem__(self, grid: Size | Callable[[dict[str, Any]], Size]) -> Callable[..., Run]:
        return lambda *arguments, **keywords: self._launch(grid, arguments, keywords)

    def _launch(self, grid: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Run:
        import triton
        from triton.compiler import ASTSource

        function = self._function
        shown = {name: _as_tensors(value) for name, value in keywords.items()}
        bound, specialization, flags = self._bind(*map(_as_tensors, arguments), **shown)
        key = repr((specialization, flags))
        if key not in self._kernels:
            shown.setdefault("debug", function.debug)
            parsed, *source = function._pack_args(self._backend, shown, bound, specialization, flags)
            compiled = triton.compile(ASTSource(function, *source), self._target, vars(parsed))
            self._kernels[key] = TritonKernel(compiled, **self._options)
        given = function.signature.bind(*arguments, **{name: keywords[name] for name in keywords.keys() - flags})
        given.apply_defaults()
        return self._kernels[key][grid(given.arguments) if callable(grid) else grid](*given.arguments.values())
