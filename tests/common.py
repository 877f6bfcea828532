"""Where things are, and which of a profile's warnings a test should mind."""

from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = ROOT / "samples"
HAS_HOOK = jax.__version_info__ >= (0, 10, 2)
needs_hook = pytest.mark.skipif(not HAS_HOOK, reason="this JAX has no compiler hook")


def faults(profile):
    """Its warnings, but for throttling, which is the GPU's affair."""
    return [warning for warning in profile.warnings if "was throttled" not in warning]


def xla_bytes(compiled):
    it = compiled.memory_analysis()
    lasting = it.argument_size_in_bytes + it.output_size_in_bytes - it.alias_size_in_bytes
    return lasting + it.temp_size_in_bytes
