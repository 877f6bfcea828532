"""H100s that are not there. The real XLA:GPU compiler compiles for them, through hloprof's hook."""

import functools
import re
from pathlib import Path

import jax
from jax.experimental import topologies

from hloprof import _hook, _recording
from hloprof._host import Host
from hloprof._jax_private.text import final_text

DUMPS = Path(__file__).parent.parent / "samples" / "dumps"
NEWER_FIELDS = r"(mem_clock_ghz|reserved_shared_\w+|max_blocks_per_\w+|collective_memory_\w+):.*"


@functools.cache
def h100s(count):
    jax.devices()
    _recording.intercept()
    _hook._register("cuda")
    config = (DUMPS / "h100.target_config.txtpb").read_text()
    if jax.__version_info__ < (0, 11):
        __import__("oldest_plugin").stand_in_for_a_client()
        config = re.sub(NEWER_FIELDS, "", config)
    shape = f"1x1x{count}"
    return list(
        topologies.get_topology_desc(platform="cuda", target_config=config, topology=shape).devices
    )


class CompilingHost(Host):
    """Keeps the final text of each build, and runs nothing."""

    def __init__(self):
        super().__init__()
        self.texts = []

    def compile(self, request, text):
        build = Host.compile(request, text)
        self.texts.append(final_text(build))
        return build

    def standalone(self, signature, beside):
        request, standalone = super().standalone(signature, beside)
        standalone.load = lambda _: []
        return request, standalone

    def start(self):
        return "cuda", 8

    def launch(self, *_):
        return []

    def open_devices(self, _):
        pass

    def memory(self, _):
        pass

    encode = staticmethod(_hook.text_to_proto)
