"""When XLA calls the compiler hook."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloprof
from hloprof import _hook


@pytest.mark.parametrize("platform", ["cuda", "rocm"])
def test_jax_hands_the_hook_to_a_gpu_plugin(python, platform):
    ran = python(
        f"""
        import types, jax
        from jax._src import xla_bridge, xla_transform
        from jaxlib import _jax
        from hloprof import _hook
        jax.devices()
        # A client of either plugin calls its platform "gpu".
        plugin = xla_bridge._backends["{platform}"] = types.SimpleNamespace(platform="gpu")
        _jax.get_pjrt_plugin = {{"{platform}": plugin}}.__getitem__
        xla_transform._xla = types.SimpleNamespace(
            register_xla_transform_c_api=lambda to, *rest: print(to is plugin, rest[-1].__name__),
            clear_xla_transform_c_api=lambda to, *rest: print(to is plugin, "cleared") is None,
        )
        for wants_hook in (True, True, False, False):
            with _hook._attachment.during_compile("{platform}", wants_hook):
                pass
        del xla_bridge._backends["{platform}"]
        """,
        env={"JAX_PLATFORMS": "cpu"},
    )
    assert ran.stdout.splitlines() == ["True _hook", "True cleared"], ran.stderr


def test_a_plain_compile_is_not_serialized_for_the_hook(monkeypatch):
    seen, name_of, x = [], _hook.module_name, np.ones(8, np.float32)
    monkeypatch.setattr(_hook, "module_name", lambda it: seen.append(name_of(it)) or seen[-1])
    with hloprof.trace("stamp"):
        for name in ("first", "second"):
            step = lambda x: jnp.sin(x) * 2  # noqa: E731
            step.__name__ = name
            jax.jit(step)(x)
    assert seen == ["jit_first", "jit_second"]


def test_an_interrupt_in_the_hook_reaches_the_caller(monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    x = jnp.ones(9)
    monkeypatch.setattr(_hook, "module_name", interrupted)
    with pytest.raises(KeyboardInterrupt):
        hloprof.measure(lambda x: jnp.cos(x), "stamp")(x)
