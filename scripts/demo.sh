#!/usr/bin/env bash
# Installs hloprof into .venv and profiles the GPT-2 sample. Arguments go to `hloprof run`.
# With no GPU, it also shows a profile that was recorded on one.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p target
echo "Building hloprof and installing JAX. The first time takes several minutes; see target/install.log." >&2
scripts/install.sh >target/install.log 2>&1 || { tail -n 40 target/install.log >&2; exit 1; }

if [ $# = 0 ]; then
    set -- --brief -o target/gpt2.hloprof
fi
.venv/bin/hloprof run "$@" samples/gpt2.py
if .venv/bin/python -c 'import jax; exit(jax.default_backend() != "cpu")' 2>/dev/null; then
    printf '\n%s\n\n' "That ran on the CPU. This is a GPT-2 training step, as it was recorded on an H100:"
    .venv/bin/hloprof report samples/profiles/gpt2_train.hloprof.xz --brief
fi
echo "For these commands, first run: . .venv/bin/activate"
