#!/usr/bin/env bash
# Installs hloprof into .venv and profiles the GPT-2 sample. Arguments go to `hloprof run`.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install.sh
exec .venv/bin/hloprof run "$@" samples/gpt2.py
