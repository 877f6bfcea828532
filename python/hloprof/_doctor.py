"""The Python side of `hloprof doctor`. `session/src/doctor/` says what each method is for."""

import importlib.metadata
import json
import signal
import sys
from typing import Any

from hloprof import _native, measure
from hloprof.__main__ import let_ctrl_c_kill
from hloprof._requirements import require_jax


def main(argv: list[str]) -> None:
    let_ctrl_c_kill()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.exit(_native.doctor(sys.executable, json.loads(argv[0])["devices"]))


class Installation:
    """JAX may be missing or broken, so it is imported late."""

    require_jax = staticmethod(require_jax)

    def packages(self) -> list[tuple[str, str]]:
        found = reversed(list(importlib.metadata.distributions()))
        return [(it.name or "", it.version or "") for it in found]

    def start(self) -> tuple[str, str, list[Any]]:
        import jax

        from hloprof import _hook
        from hloprof._jax_private.compiling import platform_of

        self._devices = {device.id: device for device in jax.local_devices()}
        clocks = [(number, _hook.clock_of(device)) for number, device in self._devices.items()]
        client = jax.local_devices()[0].client
        return platform_of(client), client.platform_version, clocks

    def run_plain(self, device_id: int, sizes: list[int]) -> None:
        import jax
        import jax.numpy as jnp
        import numpy as np

        def hloprof_doctor(large: jax.Array, small: jax.Array) -> tuple[jax.Array, jax.Array]:
            return jnp.exp(jnp.sin(jnp.log(jnp.cos(large) + 2))), small * small + 1

        values = [np.linspace(0, 3, size, dtype=np.float32) for size in sizes]
        self._arguments = jax.device_put(values, self._devices[device_id])
        self._program = jax.jit(hloprof_doctor)
        self._expected = jax.device_get(self._program(*self._arguments))

    def measure(self, mode: str, iterations: int, rounding: float) -> tuple[_native.Profile, bool]:
        import numpy as np

        measured = measure(self._program, mode, None, iterations, warmup=2)
        results, profile = measured(*self._arguments)
        pairs = zip(results, self._expected, strict=True)
        return profile, all(np.allclose(*pair, rtol=rounding, atol=0) for pair in pairs)
