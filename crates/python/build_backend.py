"""maturin's build backend, with the `wavetank` executable added to the wheel.

The extension module can't stand in for it: `wavetank run` loads the executable into programs that have no Python.
"""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import get_requires_for_build_editable, get_requires_for_build_sdist, get_requires_for_build_wheel

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

# `tool.maturin.data` in pyproject.toml.
DATA = Path("target/wheel-data")
Config = Mapping[str, Any] | None
os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def _stage_executable(config: Config) -> None:
    arguments = maturin.get_maturin_pep517_args(config)
    profile = arguments[arguments.index("--profile") + 1] if "--profile" in arguments else "release"
    # With both packages, dependencies get the features that maturin's build will ask for, and are built once.
    packages = ["--package=wavetank", "--package=wavetank-python", "--bin=wavetank", f"--profile={profile}"]
    command = ["cargo", "build", "--message-format=json-render-diagnostics", *packages]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    [executable] = filter(None, (json.loads(line).get("executable") for line in output.splitlines()))
    (DATA / "scripts").mkdir(parents=True, exist_ok=True)
    shutil.copy(executable, DATA / "scripts")


def build_wheel(wheel_directory: str, config_settings: Config = None, metadata_directory: str | None = None) -> str:
    _stage_executable(config_settings)
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_editable(wheel_directory: str, config_settings: Config = None, metadata_directory: str | None = None) -> str:
    _stage_executable(config_settings)
    return str(maturin.build_editable(wheel_directory, config_settings, metadata_directory))


def build_sdist(sdist_directory: str, config_settings: Config = None) -> str:
    DATA.mkdir(parents=True, exist_ok=True)
    return str(maturin.build_sdist(sdist_directory, config_settings))
