#!/usr/bin/env bash
# Runs every linter, and every test that needs neither a GPU nor its compiler. It leaves an unoptimized
# hloprof in .venv. Of the slowest tests it runs some cases, and with HLOPROF_ALL=1 all.
set -euo pipefail
cd "$(dirname "$0")/.."
# Hundreds of processes import JAX. The first keeps its bytecode, so pip need compile none.
unset PYTHONDONTWRITEBYTECODE
export PIP_COMPILE=false
CARGO_PROFILE=dev scripts/install.sh 'pytest>=8.4' pytest-xdist flax optax pandas playwright xprof \
    'ruff>=0.17,<0.18' 'mypy>=2.5,<2.6' &
installing=$!
trap 'kill $installing 2>/dev/null || true' EXIT

cargo fmt --all --check
cargo fmt --manifest-path fuzz/Cargo.toml --check
cargo clippy --locked --workspace --all-targets -- -D warnings
# Nothing is linked, so libFuzzer need not be built.
CUSTOM_LIBFUZZER_PATH=/libunused.a \
    cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target --locked -- -D warnings
# Tests over outside HLO files show as ignored unless HLOPROF_SHARED names their folder.
INSTA_UPDATE=no cargo test --locked --workspace -- ${HLOPROF_SHARED:+--include-ignored}

wait $installing
trap - EXIT
export PATH="$PWD/.venv/bin:$PATH"
ruff format --check
ruff check
mypy
# Many tests wait for a process, so there is a worker more than cores.
JAX_PLATFORMS=cpu pytest -n "$(($(nproc) < 8 ? $(nproc) + 1 : 8))" --dist worksteal
