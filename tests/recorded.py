"""What the tests of reports share."""

from pathlib import Path

FIXTURES = Path(__file__).parent.parent / "profile" / "tests" / "fixtures"
GPT2_TRAIN = Path(__file__).parent.parent / "samples" / "profiles" / "gpt2_train.hloprof.xz"
HOSTILE = "=1+1</script><img src=x onerror=document.title='run'>\"\x1b[2J"
HOSTILE_JOB = f"""
import jax, jax.numpy as jnp

@jax.jit
def step(x):
    with jax.named_scope({HOSTILE!r}):
        return jnp.tan(x * 1e9) + x  # {HOSTILE}

x = jnp.ones((300, 300))
for _ in range(9):
    step(x).block_until_ready()
"""


def path_of(name):
    """Of a profile from an H100."""
    return FIXTURES / ("v4.hloprof" if name == "gpt2" else f"h100/{name}.hloprof.gz")
