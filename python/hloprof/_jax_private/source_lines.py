"""Keeps hloprof out of the stacks that JAX writes into a module."""

import os

from jax._src.source_info_util import register_exclusion


def hide_own_frames() -> None:
    """An op's stack is then what it would be without hloprof."""
    register_exclusion(os.path.join(os.path.dirname(os.path.dirname(__file__)), ""))
