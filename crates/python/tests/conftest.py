import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def assembly() -> str:
    """kernels.hip, for gfx942."""
    flags = "-x hip -nogpuinc -nogpulib -O2 -gline-tables-only --cuda-device-only --offload-arch=gfx942 -S -o -"
    source = str(Path(__file__).with_name("kernels.hip"))
    command = [os.environ.get("WAVETANK_CLANG", "clang-22"), *flags.split(), source]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
