"""Small programs with one ordinary mistake each, on the lines that end in `# mistake`.

Each has `build(fixed)`, whose result runs one step and gives something to wait on.
"""

import importlib
from collections.abc import Callable
from typing import Any

MISTAKES = [
    "handwritten_attention",
    "one_hot_embedding",
    "sorted_top_k",
    "undonated_cache",
    "promoted_mixer",
    "rolled_scan",
    "colliding_gradient",
    "odd_vocabulary",
]
HEALTHY = ["healthy_transformer", "healthy_stencil", "healthy_vit"]
HELD_OUT = [
    "multiplied_adapters",
    "repeated_keys",
    "shifted_window",
    "float_pixels",
    "mapped_augmentation",
    "float_exponent",
    "dense_update",
    "items_in_columns",
]
"""More mistakes, written only after the findings worked."""


def build(name: str, fixed: bool) -> Callable[[], Any]:
    step: Callable[[], Any] = importlib.import_module(f"{__name__}.{name}").build(fixed)
    return step
