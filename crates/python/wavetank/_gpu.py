"""What a GPU advertises of itself."""

import json
from dataclasses import dataclass, fields
from typing import Self

from . import _native


@dataclass(frozen=True)
class Gpu:
    """Some fields of what `wavetank gpus NAME` prints."""

    name: str
    product: str
    target: str
    compute_units: int
    simds_per_cu: int
    waves_per_simd: int
    lds_kib: int
    memory_mib: int
    l2_kib: int
    clock_mhz: int
    memory_gb_per_s: int

    @classmethod
    def find(cls, name: str) -> Self:
        """Takes what `--gpu` takes."""
        facts = json.loads(_native.describe_gpu(name))
        return cls(**{field.name: facts[field.name] for field in fields(cls)})

    @property
    def wave_size(self) -> int:
        """The one that HIP reports."""
        return 64 if self.target.startswith("gfx9") else 32

    @property
    def multiprocessors(self) -> int:
        """HIP counts the pairs of compute units where those share a workgroup."""
        return self.compute_units // (2 if self._has_pairs else 1)

    @property
    def threads_per_multiprocessor(self) -> int:
        return self.simds_per_cu * self.waves_per_simd * self.wave_size * (2 if self._has_pairs else 1)

    @property
    def _has_pairs(self) -> bool:
        return self.simds_per_cu == 2
