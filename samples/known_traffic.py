"""Programs with loads and stores whose cost is known by editing the source and timing both.

As in `known_answers.py`, each builds `(function, arguments)`, and `edited` makes the edit. The
programs are grouped by the kind of edit, which says what figure should predict its saving.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from known_answers import SCOPE, SIDE, Array, Program, integers, normal

CACHED_SIDE = 1280
"""Three such arrays fit in an H100's L2 cache."""


def _made_a_scalar(f: Callable[..., Any], x: Array, *others: Array) -> Program:
    def g(x: Array, scalar: Array, *others: Array, edited: bool) -> Any:
        return f(jnp.broadcast_to(scalar, x.shape) if edited else x, *others)

    return g, (x, x.ravel()[0], *others)


def _squares(count: int, side: int = SIDE) -> list[Array]:
    return [normal(side, side) for _ in range(count)]


def scalar_in_a_sum() -> Program:
    """Memory-bound."""
    return _made_a_scalar(lambda x, y, z: x * y + z, *_squares(3))


def scalar_in_the_cache() -> Program:
    return _made_a_scalar(lambda x, y: x * y + 1, *_squares(2, CACHED_SIDE))


def scalar_behind_a_tan() -> Program:
    """Compute-bound, so the load is hidden."""
    return _made_a_scalar(lambda x, y: jnp.tan(y * 1e9) + x, *_squares(2))


def scalar_in_a_reduction() -> Program:
    return _made_a_scalar(lambda x, y: jnp.maximum(x, y).sum(1), *_squares(2))


def scalar_in_a_softmax() -> Program:
    """XLA gives it to Triton."""
    x, y = (normal(4 * SIDE, 1024) for _ in range(2))
    return _made_a_scalar(lambda x, y: jax.nn.softmax(jnp.maximum(x, y)), x, y)


def _made_narrower(f: Callable[..., Any], narrow: Any, x: Array, *others: Array) -> Program:
    """`narrow` has half the bytes of `x`'s type."""

    def g(x: Array, narrower: Array, *others: Array, edited: bool) -> Any:
        return f(narrower.astype(x.dtype) if edited else x, *others)

    return g, (x, x.astype(narrow), *others)


def narrower_in_a_sum() -> Program:
    return _made_narrower(lambda x, y: x * y + 1, jnp.bfloat16, *_squares(2))


def narrower_behind_a_sine() -> Program:
    """Compute-bound."""
    return _made_narrower(lambda x, y: jnp.sin(y * 1e8) * x, jnp.bfloat16, *_squares(2))


def narrower_in_a_reduction() -> Program:
    return _made_narrower(lambda x, y: (x * y).sum(1), jnp.bfloat16, *_squares(2))


def narrower_in_a_matmul() -> Program:
    """Weights for a few rows, as in decoding."""

    def g(*arguments: Array, edited: bool) -> Array:
        weights, rows = arguments[2:] if edited else arguments[:2]
        return jnp.matmul(weights, rows.T, preferred_element_type=jnp.float32)

    wide = [normal(size, SIDE // 2) for size in (8 * SIDE, 32)]
    return g, (*wide, *(x.astype(jnp.bfloat16) for x in wide))


def converted_in_a_matmul() -> Program:
    """Weights in 8 bits. Unlike the other edits, it adds work: a slow convert of each weight."""
    weights, rows = (normal(size, SIDE // 2, dtype=jnp.bfloat16) for size in (16 * SIDE, 32))
    return _made_narrower(lambda weights, rows: weights @ rows.T, jnp.int8, weights, rows)


def _without_the_second(f: Callable[..., tuple[Array, Array]], *arguments: Array) -> Program:
    """The second result is the kernel's largest, or as large as any."""

    def g(*arguments: Array, edited: bool) -> Any:
        return f(*arguments)[: 1 if edited else 2]

    return g, arguments


def one_of_two_results() -> Program:
    return _without_the_second(lambda x, y: (x * y + x, x * y - y), *_squares(2))


def one_result_behind_a_tan() -> Program:
    """Compute-bound."""

    def f(x: Array) -> tuple[Array, Array]:
        z = jnp.tan(x * 1e9)
        return z + x, z * x

    return _without_the_second(f, *_squares(1))


def result_beside_a_reduction() -> Program:
    return _without_the_second(lambda x, y: ((x * y).sum(1), x * y), *_squares(2))


def _either(
    written: Callable[..., Array], edit: Callable[..., Array], *arguments: Array
) -> Program:
    """The ops that the edit takes out are in the scope `suspect`, but XLA moves a transpose out."""

    def f(*arguments: Array, edited: bool) -> Array:
        return (edit if edited else written)(*arguments)

    return f, arguments


def transposed_read() -> Program:
    return _either(lambda x, y: (x * y).T + 1, lambda x, y: x * y + 1, *_squares(2))


def strided_read() -> Program:
    strided = jax.named_scope(SCOPE)(lambda x: jax.lax.slice_in_dim(x, 0, None, 4, axis=1))
    x, y = normal(SIDE, 4 * SIDE), normal(SIDE, SIDE)
    return _either(lambda x, y: strided(x) * y, lambda x, y: x[:, :SIDE] * y, x, y)


def _scatter(table: Array, indices: Array, updates: Array) -> Program:
    """Edited, the updates are written side by side."""

    def written(table: Array, indices: Array, updates: Array, _: Array) -> Array:
        with jax.named_scope(SCOPE):
            return table.at[indices].add(updates)

    def edit(table: Array, _: Array, updates: Array, at: Array) -> Array:
        return jax.lax.dynamic_update_slice_in_dim(table, -updates, at, 0)

    return _either(written, edit, table, indices, updates, jnp.int32(0))


def scattered_elements() -> Program:
    size = SIDE * SIDE
    return _scatter(normal(2 * size), integers(0, 2 * size, size // 4), normal(size // 4))


def contended_scatter() -> Program:
    """An embedding's gradient in bf16, where many tokens are alike."""
    table, updates = (
        jnp.zeros((2 * SIDE, 1024), jnp.bfloat16),
        normal(SIDE, 1024, dtype=jnp.bfloat16),
    )
    return _scatter(table, integers(0, 64, SIDE), jnp.abs(updates))


def matmul_epilogue() -> Program:
    """A sine of large arguments, which Triton fuses into a shallow matmul."""
    sine = jax.named_scope(SCOPE)(jnp.sin)
    return _either(lambda x, w: sine(x @ w), jnp.matmul, 1e6 * normal(SIDE, 64), normal(64, SIDE))


GROUPS = {
    "scalars": [
        *(scalar_in_a_sum, scalar_in_the_cache, scalar_behind_a_tan),
        *(scalar_in_a_reduction, scalar_in_a_softmax),
    ],
    "narrower": [
        *(narrower_in_a_sum, narrower_behind_a_sine),
        *(narrower_in_a_reduction, narrower_in_a_matmul, converted_in_a_matmul),
    ],
    "dropped": [one_of_two_results, one_result_behind_a_tan, result_beside_a_reduction],
    "accesses": [
        *(transposed_read, strided_read, scattered_elements),
        *(contended_scatter, matmul_epilogue),
    ],
}
