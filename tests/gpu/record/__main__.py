import importlib
import json
import sys
from pathlib import Path

recorder, name, output = sys.argv[1:]
found = importlib.import_module(f"gpu.record.{recorder}").record(name, Path(output).parent)
Path(output).write_text(json.dumps(found))
