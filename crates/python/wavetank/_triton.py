"""Triton kernels that are launched one by one, each giving its `Run`. Triton itself is imported only to compile."""

from collections.abc import Callable
from typing import Any, Unpack

from ._arrays import memory_of
from ._gpu import Gpu
from ._module import Module, Options, Size, sizes_of
from ._results import Run
from ._triton_launch import Signature, as_tensors


class TritonKernel:
    """What `triton.compile` gave for a `hip` target. `kernel[grid](...)` launches it."""

    def __init__(self, compiled: Any, **options: Unpack[Options]) -> None:
        if "hsaco" not in compiled.asm:
            raise ValueError('it wasn\'t compiled for an AMD GPU; use a target such as GPUTarget("hip", "gfx942", 64)')
        self.compiled = compiled
        self._kernel = Module.from_bytes(compiled.asm["hsaco"], **options).kernel()
        self._signature = Signature(compiled.src, compiled.metadata)

    def __getitem__(self, grid: Size) -> Callable[..., Run]:
        """The launch takes the function's arguments in order, with all of the constant ones or with none."""
        return lambda *arguments: self._signature.launch(self._kernel, sizes_of(grid), arguments, _of_right_type)


def _of_right_type(kind: str, value: Any) -> Any:
    from triton.runtime.jit import MockTensor, mangle_type

    if (memory := memory_of(value)) and (wanted := kind.lstrip("*k")):
        given = mangle_type(MockTensor(memory.dtype)).lstrip("*")
        # numpy has no narrow floats of its own, so their bits may come as unsigned integers.
        alternative = "u8" if wanted.startswith("fp8") else {"bf16": "u16", "i1": "u1"}.get(wanted)
        if given not in (wanted, alternative):
            raise TypeError(f"it was compiled for {kind}, but the array holds {memory.dtype}")
    return value


class TritonFunction:
    """A `@triton.jit` function on an emulated GPU. `function[grid](...)` compiles and launches it as Triton would."""

    def __init__(self, function: Any, **options: Unpack[Options]) -> None:
        from triton.backends.compiler import GPUTarget
        from triton.compiler import make_backend
        from triton.runtime.jit import JITFunction, create_function_from_signature

        if not isinstance(function, JITFunction):
            raise TypeError("give a @triton.jit function; that of an autotuned one is its `.fn`")
        if not (name := options.get("gpu")):
            raise TypeError('name the GPU to compile for, as in gpu="mi300x"')
        gpu = Gpu.find(name)
        self._function, self._options = function, options
        self._target = GPUTarget("hip", gpu.target, gpu.wave_size)
        self._backend = make_backend(self._target)
        self._bind = create_function_from_signature(function.signature, function.params, self._backend)
        self._kernels: dict[str, TritonKernel] = {}

    def __getitem__(self, grid: Size | Callable[[dict[str, Any]], Size]) -> Callable[..., Run]:
        return lambda *arguments, **keywords: self._launch(grid, arguments, keywords)

    def _launch(self, grid: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Run:
        import triton
        from triton.compiler import ASTSource

        function = self._function
        shown = {name: as_tensors(value) for name, value in keywords.items()}
        bound, specialization, flags = self._bind(*as_tensors(arguments), **shown)
        key = repr((specialization, flags))
        if key not in self._kernels:
            shown.setdefault("debug", function.debug)
            parsed, *source = function._pack_args(self._backend, shown, bound, specialization, flags)
            compiled = triton.compile(ASTSource(function, *source), self._target, vars(parsed))
            self._kernels[key] = TritonKernel(compiled, **self._options)
        return self._kernels[key][grid(bound) if callable(grid) else grid](*bound.values())
