"""Where things are, and which of a profile's warnings a test should mind."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = ROOT / "samples"


def faults(profile):
    """Its warnings, but for throttling, which is the GPU's affair."""
    return [warning for warning in profile.warnings if "was throttled" not in warning]


def xla_bytes(compiled):
    it = compiled.memory_analysis()
    lasting = it.argument_size_in_bytes + it.output_size_in_bytes - it.alias_size_in_bytes
    return lasting + it.temp_size_in_bytes
