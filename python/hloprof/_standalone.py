"""A scheduled module as something that JAX compiles and calls."""

import io
import math
from typing import Any

import jax
import numpy as np

from hloprof import _arrays, _native
from hloprof._jax_private.compiling import CompileRequest


class Standalone:
    """Every device gets the same inputs."""

    def __init__(self, signature: Any, beside: CompileRequest | None) -> None:
        self._inputs, self._outputs = signature["inputs"], signature["outputs"]
        counts = signature["replicas_and_partitions"]
        self.devices = (beside.devices if beside else jax.local_devices())[: math.prod(counts)]
        inputs = [(_arrays.as_passed(it["array"]), it["donated_to"]) for it in self._inputs]
        outputs = list(map(_arrays.as_passed, self._outputs))
        self.request = CompileRequest.of_stub(inputs, outputs, self.devices, counts, beside)

    def _put(self, values: Any) -> Any:
        mesh = jax.sharding.Mesh(np.array(self.devices), "devices")
        with jax.enable_x64(True), jax.transfer_guard("allow"):
            return jax.device_put(values, jax.NamedSharding(mesh, jax.P()), may_alias=False)

    def load(self, values: Any) -> list[Any]:
        arguments = []
        for it in self._inputs:
            key, file = values["keys"].get(it["name"]), values["file"]
            given = _arrays.read(file, key, it) if key else _arrays.generate(it, values["seed"])
            passed = np.asarray(np.transpose(given, it["array"]["major_to_minor"]), order="C")
            stays = values["keeps_donated_on_host"] and it["donated_to"] is not None
            arguments.append(passed if stays else self._put(passed))
        return arguments

    def launch(self, arguments: list[Any], build: Any, _: object = None) -> list[Any]:
        """One whole step, on the same values every time. Gives the first device's results."""
        pairs = zip(self._inputs, arguments, strict=True)
        passed = [value if it["donated_to"] is None else self._put(value) for it, value in pairs]
        step = build.execute_sharded(jax.block_until_ready(passed))
        if not (results := jax.block_until_ready(step.disassemble_into_single_device_arrays())):
            _native.wait_for_devices()
        return [on_each_device[0] for on_each_device in results]

    def can_repeat(self, _: object) -> bool:
        """It has no plain build that could take a step."""
        return False

    def save(self, results: list[Any], path: str) -> None:
        """With the dimensions of the module's own shapes."""
        orders, content = (np.argsort(it["major_to_minor"]) for it in self._outputs), io.BytesIO()
        np.savez(content, *map(np.transpose, map(np.asarray, results), orders))
        _native.write_file(path, content.getvalue())
