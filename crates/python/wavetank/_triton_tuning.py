"""Triton's autotuner without its clock: the first configuration that fits the GPU wins."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from triton.runtime.autotuner import Autotuner

Tuning = Literal["each", "first"]

_try_config = Autotuner._bench


def run_once(kernel_call: Callable[[], Any], quantiles: Sequence[float] | None = None, **_: Any) -> Any:
    """A benchmark that has the checker see the kernel, and gives every kernel the time 0."""
    kernel_call()
    return 0.0 if quantiles is None else [0.0] * len(quantiles)


def _try_until_one_fits(tuner: Any, *arguments: Any, **keywords: Any) -> Any:
    # `nargs` is a new object in each round of tuning.
    if getattr(tuner, "_settled_round", None) is tuner.nargs:
        return [math.inf] * 3
    times = _try_config(tuner, *arguments, **keywords)
    tuner._settled_round = tuner.nargs if math.isfinite(times[0]) else None
    return times


def _without_disk_cache(_tuner: Any, _key: Any, _configs: Any, tune: Callable[[], None]) -> bool:
    """A real GPU of the same target would read what is saved there."""
    tune()
    return False


def install(tuning: Tuning) -> None:
    # This also sets aside a kernel's own `do_bench`, `warmup`, `rep` and `use_cuda_graph`.
    Autotuner.do_bench = staticmethod(run_once)
    Autotuner.check_disk_cache = _without_disk_cache
    Autotuner._bench = _try_config if tuning == "each" else _try_until_one_fits
