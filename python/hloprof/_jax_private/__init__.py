"""All use of JAX's private modules, and all that depends on its version."""

from hloprof._jax_private.text import text_to_proto
from hloprof._native import module_name

__all__ = ["module_name", "text_to_proto"]
