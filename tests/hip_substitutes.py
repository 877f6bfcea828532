"""Builds the substitutes for libamdhip64 in tests/hip, with which the ROCm clock runs anywhere.

Each function gives the environment of a process in which hloprof uses that substitute.
"""

import os
import shutil
import subprocess
from pathlib import Path

import jax

ROOT = Path(__file__).resolve().parent.parent
SOURCES, KERNELS = ROOT / "tests" / "hip", ROOT / "runtime-shim" / "src" / "rocm"


def build_library(source: Path, library: Path, *options: str) -> Path:
    command = ["cc", "-shared", "-fPIC", "-O1", "-Wall", source, *options, "-o", library]
    subprocess.run(command, check=True)
    return library


def _environment(library: Path) -> dict[str, str]:
    folders = filter(None, [str(SOURCES), os.environ.get("PYTHONPATH")])
    return {"AS_ROCM": str(library), "PYTHONPATH": os.pathsep.join(folders)}


def double(folder: Path) -> dict[str, str]:
    """For JAX's CPU devices."""
    build_library(
        SOURCES / "cpu_stream.c", folder / "cpu_stream.so", "-isystem", jax.ffi.include_dir()
    )
    library = build_library(SOURCES / "double.c", folder / "libamdhip64.so.7", f"-I{KERNELS}")
    return _environment(library) | {"JAX_PLATFORMS": "cpu"}


def stand_in(folder: Path) -> dict[str, str]:
    """For an NVIDIA GPU. nvcc compiles the C too, as it knows where cuda.h is."""
    nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
    kernels, compiled = folder / "kernels.fatbin", folder / "stand_in.o"
    for arguments in (
        [
            "-fatbin",
            "-arch=all-major",
            f"-I{KERNELS}",
            SOURCES / "stand_in_kernels.cu",
            "-o",
            kernels,
        ],
        [
            "-c",
            "-Xcompiler=-fPIC",
            f'-DKERNELS="{kernels}"',
            SOURCES / "stand_in.c",
            "-o",
            compiled,
        ],
    ):
        subprocess.run([nvcc, *arguments], check=True)
    return _environment(build_library(compiled, folder / "libamdhip64.so.5", "-ldl"))
