"""With this folder's parent on PYTHONPATH, hloprof times JAX's devices with its ROCm clock.

It loads the HIP library that AS_ROCM names, as XLA's plugin would, and leaves hloprof to find it.
HIP_DOUBLE holds `key=value` settings for the test double.
"""

import ctypes
import os
from pathlib import Path

import jax

from hloprof import _hook, _native
from hloprof._jax_private import compiling


def with_null_stream(capsule, library):
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    ctypes.c_void_p.in_dll(library, "gpu_handler").value = pointer_in(capsule, None)
    return jax.ffi.pycapsule(library.cpu_handler)


def initialize():
    path = Path(os.environ["AS_ROCM"])
    hip = ctypes.CDLL(path)
    for setting in os.environ.get("HIP_DOUBLE", "").split():
        hip.hip_double_set(*setting.encode().split(b"="))

    clock_of = _hook.clock_of
    _hook.clock_of = lambda device: ("rocm", clock_of(device)[1])
    on_gpu, target = _native.stamp_handlers("rocm"), _native.STAMP_TARGET
    _native.stamp_handlers = lambda platform: (
        {target: with_null_stream(on_gpu[target], ctypes.CDLL(path.with_name("cpu_stream.so")))}
        if platform == "cpu"
        else on_gpu
    )
    # On ROCm, hloprof leaves this option at XLA's default.
    option, _ = compiling._GRAPH_EVERYTHING
    compiling._GRAPH_EVERYTHING = (option, 5)
