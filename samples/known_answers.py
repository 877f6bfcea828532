"""Programs with ops whose cost is known by editing them out and timing both versions.

Each program builds `(function, arguments)`. The function's last parameter, `edited`, takes out the
ops in the scope `suspect`. XLA must fuse both versions alike, or the edit would save whole kernels
too. The programs are grouped by how probes measure those ops.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Array = jax.Array
Program = tuple[Callable[..., Any], tuple[Any, ...]]

SCOPE = "suspect"
SIDE = 4096
_rng = np.random.default_rng(0)


def normal(*shape: int, dtype: Any = jnp.float32) -> Array:
    return jnp.asarray(_rng.standard_normal(shape, np.float32).astype(dtype))


def integers(low: int, high: int, *shape: int) -> Array:
    return jnp.asarray(_rng.integers(low, high, shape, np.int32))


def _suspect(op: Callable[..., Array], edited: bool, *operands: Array) -> Array:
    """Edited, a unary op is left out, and a binary one becomes a sum."""
    with jax.named_scope(SCOPE):
        return sum(operands[1:], operands[0]) if edited else op(*operands)


def planted_tan() -> Program:
    """The `planted` workload: `tan` of large arguments among cheap ops."""

    def f(x: Array, y: Array, edited: bool) -> Array:
        z = _suspect(jnp.tan, edited, (x * 3.0 + y) * 1e9)
        return jnp.maximum(z * y, x) - jnp.abs(y)

    return f, (normal(SIDE, SIDE), normal(SIDE, SIDE))


def row_reduction() -> Program:
    """A power under a sum of each row."""

    def f(x: Array, exponents: Array, edited: bool) -> Array:
        return _suspect(jnp.power, edited, jnp.abs(x) + 0.5, exponents).sum(1)

    return f, (normal(2 * SIDE, SIDE), normal(SIDE))


def column_reduction() -> Program:
    """An arctangent under a maximum of each column, beside a square root."""

    def f(x: Array, y: Array, edited: bool) -> Array:
        return (_suspect(jnp.arctan2, edited, x, y) * jnp.sqrt(jnp.abs(x))).max(0)

    return f, (normal(2 * SIDE, SIDE), normal(SIDE))


def all_pairs() -> Program:
    """A Gaussian kernel sum, which reads almost nothing: the cheap ops cost time too."""

    def f(a: Array, b: Array, edited: bool) -> Array:
        return _suspect(jnp.exp, edited, -jnp.square(a[:, None] - b)).sum(1)

    return f, (normal(8 * SIDE), normal(2 * SIDE))


def two_tans() -> Program:
    """Two ops of one opcode side by side. Only one has large arguments."""

    def f(x: Array, y: Array, edited: bool) -> Array:
        return jnp.tan(x) * _suspect(jnp.tan, edited, y * 1e9)

    return f, (normal(SIDE, SIDE), normal(SIDE, SIDE))


def two_sines() -> Program:
    """Two ops of one opcode in a chain. The second has the large arguments."""

    def f(x: Array, edited: bool) -> Array:
        return _suspect(jnp.sin, edited, jnp.sin(x) * 1e8) + x

    return f, (normal(SIDE, SIDE),)


def scattered_gather() -> Program:
    """Random reads from a table far larger than the cache."""

    def f(table: Array, indices: Array, x: Array, edited: bool) -> Array:
        with jax.named_scope(SCOPE):
            found = indices.astype(x.dtype) if edited else table[indices]
        return jnp.tanh(found) * x

    size = 4 * SIDE * SIDE
    return f, (normal(size), integers(0, size, SIDE * SIDE // 2), normal(SIDE * SIDE // 2))


def integer_division() -> Program:
    """Floor division, whose divide and remainder share their work."""

    def f(a: Array, b: Array, edited: bool) -> Array:
        return _suspect(jnp.floor_divide, edited, a[:, None], b + a[:, None] % 2).sum(1)

    return f, (integers(0, 1 << 30, 2 * SIDE), integers(1, 1000, SIDE))


def truncating_division() -> Program:
    """Three cheap integer ops around a divide, on 16-bit data."""

    def f(a: Array, b: Array, edited: bool) -> Array:
        return _suspect(jax.lax.div, edited, a * 3, b | 1) ^ a

    return f, tuple(integers(1, 9999, 2 * SIDE, SIDE).astype(jnp.int16) for _ in range(2))


def bfloat16() -> Program:
    """A power in bf16, between converts."""

    def f(x: Array, y: Array, edited: bool) -> Array:
        return _suspect(jnp.power, edited, x * x + 1, y) * x - y

    return f, tuple(normal(2 * SIDE, SIDE, dtype=jnp.bfloat16) for _ in range(2))


def softmax() -> Program:
    """A sine before a softmax, which XLA gives to Triton."""

    def f(x: Array, edited: bool) -> Array:
        return jax.nn.softmax(_suspect(jnp.sin, edited, x * 1e7))

    return f, (normal(4 * SIDE, 1024),)


def two_outputs() -> Program:
    """One fusion with two results."""

    def f(x: Array, y: Array, edited: bool) -> tuple[Array, Array]:
        z = _suspect(jnp.sin, edited, x * y * 1e8)
        return z + x, jnp.where(z > 0, z, y)

    return f, (normal(SIDE, SIDE), normal(SIDE, SIDE))


def transposed() -> Program:
    """A cosine whose result is transposed."""

    def f(x: Array, y: Array, edited: bool) -> Array:
        return _suspect(jnp.cos, edited, x * 1e8).T + y

    return f, (normal(SIDE, SIDE), normal(SIDE, SIDE))


def in_place() -> Program:
    """An expensive update, written into half of a larger array."""

    def f(x: Array, y: Array, at: Array, edited: bool) -> Array:
        return jax.lax.dynamic_update_slice_in_dim(x, _suspect(jnp.tan, edited, y * 1e9), at, 0)

    return f, (normal(2 * SIDE, SIDE), normal(SIDE, SIDE), jnp.int32(1024))


def nothing_expensive() -> Program:
    """A memory-bound chain. The suspect is innocent."""

    def f(x: Array, y: Array, z: Array, edited: bool) -> Array:
        return jnp.maximum(_suspect(jnp.exp, edited, x * 0.5 + y), z) * 2.0 - y

    return f, tuple(normal(SIDE, SIDE) for _ in range(3))


def _over_all_pairs(stage: Callable[[Array, Array, bool], Array], a: Array, b: Array) -> Program:
    """Six stages on each pair. Almost nothing is read, so no instruction is hidden."""

    def f(a: Array, b: Array, edited: bool) -> Array:
        x = a[:, None] - b
        for _ in range(6):
            x = stage(x, b, edited)
        return x.sum(1)

    return f, (a, b)


def _float_pairs(stage: Callable[[Array, Array, bool], Array]) -> Program:
    return _over_all_pairs(stage, 0.1 * normal(4 * SIDE), 0.1 * normal(2 * SIDE))


def multiply_adds() -> Program:
    """Every other step of an iterated map. The compiler contracts each step to one instruction."""
    return _float_pairs(lambda x, b, edited: _suspect(lambda x: x * b + 0.1, edited, x * x + b))


def maxima() -> Program:
    """A rectifier after each step of that map."""
    return _float_pairs(lambda x, b, edited: _suspect(jax.nn.relu, edited, x * x + b))


def selects() -> Program:
    """A compare and a select after each step."""

    def stage(x: Array, b: Array, edited: bool) -> Array:
        return _suspect(lambda x: jnp.where(x > 0.05, x, 0.25), edited, x * x + b)

    return _float_pairs(stage)


def converts() -> Program:
    """A trip through an integer after each step."""

    def truncated(x: Array) -> Array:
        return x.astype(jnp.int32).astype(x.dtype)

    return _float_pairs(lambda x, b, edited: _suspect(truncated, edited, x * x + b))


def shifts() -> Program:
    """The shift and the exclusive or in each round of an integer hash."""

    def stage(x: Array, b: Array, edited: bool) -> Array:
        return _suspect(lambda x: x ^ (x >> 13), edited, x * x + b)

    a, b = (integers(0, 1 << 30, size).astype(jnp.uint32) for size in (4 * SIDE, 2 * SIDE))
    return _over_all_pairs(stage, a, b)


def hidden_multiplies() -> Program:
    """A cube in a memory-bound chain, which hides it."""

    def f(x: Array, y: Array, edited: bool) -> Array:
        return _suspect(lambda x: x * x * x, edited, x + y) - y

    return f, (normal(SIDE, SIDE), normal(SIDE, SIDE))


def _beside_a_sum(reduce: Callable[..., Array], axis: int, edited: bool, x: Array) -> Any:
    """Edited, only the sum is left."""
    with jax.named_scope(SCOPE):
        other = None if edited else reduce(x, axis)
    return x.sum(axis), other


def row_maximum() -> Program:
    """The largest distance from each point to any other, beside their sum."""

    def f(a: Array, b: Array, edited: bool) -> Any:
        return _beside_a_sum(jnp.max, 1, edited, jnp.abs(a[:, None] - b))

    return f, (normal(16 * SIDE), normal(2 * SIDE))


def column_minimum() -> Program:
    """The least distance, down the columns."""

    def f(a: Array, b: Array, edited: bool) -> Any:
        return _beside_a_sum(jnp.min, 0, edited, jnp.abs(a[:, None] - b))

    return f, (normal(SIDE // 4), normal(64 * SIDE))


def hidden_maximum() -> Program:
    """A maximum beside a sum of rows that come from memory, which hides it."""

    def f(x: Array, y: Array, edited: bool) -> Any:
        return _beside_a_sum(jnp.max, 1, edited, x * y)

    return f, (normal(2 * SIDE, SIDE), normal(2 * SIDE, SIDE))


def sliding_maximum() -> Program:
    """A `reduce-window` of nine rows."""

    def pooled(x: Array) -> Array:
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (9, 1), (1, 1), "SAME")

    def f(x: Array, y: Array, edited: bool) -> Array:
        return _suspect(pooled, edited, x) * y

    return f, (normal(SIDE, SIDE), normal(SIDE, SIDE))


ADDED = 256
"""How many more of its op the edit of `with_more` adds."""
UNHIDDEN: dict[str, Callable[[Array, Array], Array]] = {
    "add": jnp.add,
    "multiply": jnp.multiply,
    "exponential": lambda x, _: jnp.exp(x),
    "sqrt": lambda x, _: jnp.sqrt(x),
    "tanh": lambda x, _: jnp.tanh(x),
}


def with_more(opcode: str) -> Program:
    """One op on each pair, where almost nothing is read. Here the edit adds ops."""

    def f(a: Array, b: Array, edited: bool) -> Array:
        x = _suspect(UNHIDDEN[opcode], False, jnp.abs(a[:, None] - b), b)
        for _ in range(ADDED if edited else 0):
            x = UNHIDDEN[opcode](x, b)
        return x.max(1)

    return f, (0.1 * normal(SIDE), 1 + 0.01 * normal(SIDE))


REMOVED = [
    *(planted_tan, row_reduction, column_reduction, all_pairs, two_tans, two_sines),
    *(scattered_gather, integer_division, truncating_division, bfloat16, softmax),
    *(two_outputs, transposed, in_place, nothing_expensive),
]
REPEATED = [multiply_adds, maxima, selects, converts, shifts, hidden_multiplies]
REDUCTIONS = [row_maximum, column_minimum, hidden_maximum, sliding_maximum]
GROUPS = {"removed": REMOVED, "repeated": REPEATED, "reductions": REDUCTIONS}
