"""Attaches the compiler hook, without importing `jax.extend`.

In JAX 0.12 that import brings Pallas, whose settings change every cache's key, so that the job's
functions would be traced and compiled again.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator

import jax
from jax._src import xla_transform

KEEPS_DONATION: bool = jax.__version_info__ >= (0, 11)


class Attachment:
    """XLA serializes each module for the hook, with its constants. Plain compiles are spared."""

    def __init__(self, hook: Callable[[bytes], bytes | None]) -> None:
        self._hook, self._platforms = hook, set[str]()
        self._compiles, self._lock = 0, threading.Lock()

    @contextlib.contextmanager
    def during_compile(self, platform: str, wants_hook: bool) -> Iterator[None]:
        name, stage = f"hloprof_{platform}", xla_transform.PipelineStage.POST_SCHEDULER
        # JAX 0.10 goes by a client's platform, and later ones by a plugin's name.
        known_as = "gpu" if platform != "cpu" and jax.__version_info__ < (0, 11) else platform
        with self._lock:
            if wants_hook and platform not in self._platforms:
                xla_transform.register_hlo_module_transformation(
                    self._hook, name=name, stage=stage, platforms=known_as
                )
                self._platforms.add(platform)
            # Another compile might be inside the hook, and would free it without Python's lock.
            elif not (wants_hook or self._compiles) and platform in self._platforms:
                xla_transform.clear_hlo_module_transformation(name, stage, platform)
                self._platforms.remove(platform)
            self._compiles += 1
        try:
            yield
        finally:
            with self._lock:
                self._compiles -= 1
