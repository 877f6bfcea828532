#!/usr/bin/env bash
# Runs every linter, and every test that needs neither a GPU nor its compiler. It leaves an unoptimized
# hloprof in .venv. Of the slowest tests it runs some cases, and with HLOPROF_ALL=1 all.
set -euo pipefail
cd "$(dirname "$0")/.."
# Hundreds of processes import JAX. The first keeps its bytecode, so pip need compile none.
unset PYTHONDONTWRITEBYTECODE
export PIP_COMPILE=false
# OpenBLAS's idle threads spin in each of them.
export OPENBLAS_NUM_THREADS=1
{
    # uv unpacks several times faster than pip, and only once what venvs share.
    CARGO_PROFILE=dev CARGO_FEATURES=as-tested scripts/install.sh uv
    # ml_dtypes 0.7 adds half a second to each import of JAX on Python 3.11. test_newer_jax.sh has the newest.
    .venv/bin/uv pip install --quiet --python .venv/bin/python 'ml_dtypes<0.7' \
        'pytest>=8.4' pytest-xdist flax optax pandas playwright xprof 'ruff>=0.17,<0.18' 'mypy>=2.5,<2.6'
} &
installing=$!
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT

# Tests over outside HLO files show as ignored unless HLOPROF_SHARED names their folder.
cargo_test() { INSTA_UPDATE=no cargo test --locked --workspace "$@" -- ${HLOPROF_SHARED:+--include-ignored}; }
cargo_test --no-run
# The longest use one core, so the linters run beside them.
cargo_test --tests >target/cargo_test.log 2>&1 &
testing=$!

cargo fmt --all --check
# Nothing is linked, so libFuzzer need not be built.
CUSTOM_LIBFUZZER_PATH=/libunused.a cargo clippy --locked --workspace --all-targets -- -D warnings

wait $installing
export PATH="$PWD/.venv/bin:$PATH"
ruff format --check
ruff check
mypy

status=0
wait $testing || status=$?
cat target/cargo_test.log
[ $status = 0 ] || exit $status
cargo_test --doc

# Many tests wait for a process, so there is a worker more than cores.
export JAX_PLATFORMS=cpu
pytest -n "$(($(nproc) < 8 ? $(nproc) + 1 : 8))" --dist worksteal -m 'not gpu and not bench and not alone'
pytest -m alone
