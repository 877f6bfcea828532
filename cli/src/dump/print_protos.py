"""Prints each `N.pb` that is named as `N.txt`, or says why not in `N.error`.

It needs no hloprof. With no file, it names the folder of jaxlib.
"""

import sys

if sys.path[:1] == [""]:  # `python -c` puts the working folder first.
    del sys.path[0]

from pathlib import Path

import jaxlib
from jaxlib import xla_client

print(jaxlib.__path__[0], flush=True)
hlo = sys.modules[xla_client.XlaComputation.__module__]  # It differs between versions.
options = hlo.HloPrintOptions()
options.print_large_constants = True
for path in map(Path, sys.argv[1:]):
    try:
        text = hlo.HloModule.from_serialized_hlo_module_proto(path.read_bytes()).to_string(options)
        path.with_suffix(".txt").write_text(text, encoding="utf-8")
    except Exception as error:
        path.with_suffix(".error").write_text(str(error), encoding="utf-8")
