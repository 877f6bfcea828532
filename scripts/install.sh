#!/usr/bin/env bash
# Builds hloprof and installs it, with JAX, into .venv. Arguments are further packages for it.
# CARGO_PROFILE=dev builds sooner, and gives a slower hloprof.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() { echo "error: $*" >&2; exit 1; }
python=${PYTHON:-python3}
command -v cargo >/dev/null || fail "cargo was not found. Install Rust 1.88 or newer with rustup"
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "$python is not Python 3.11 or newer. Set PYTHON to one that is"

[ -x .venv/bin/pip ] || "$python" -m venv .venv
pip() { .venv/bin/python -m pip --disable-pip-version-check install --quiet "$@"; }
pip 'maturin>=1.9,<2' wrapt
echo "Building hloprof" >&2
rm -rf target/wheels
.venv/bin/maturin build --quiet --profile "${CARGO_PROFILE:-release}" --locked ${CARGO_FEATURES:+--features "$CARGO_FEATURES"} \
    --interpreter .venv/bin/python
pip --force-reinstall --no-deps target/wheels/*.whl

jax=$(.venv/bin/python -I -c 'from hloprof import _native; print(_native.jax_package())')
if [[ $jax == 'jax[cuda12]'* ]]; then
    # JAX would go on loading those of an earlier install.
    .venv/bin/python -m pip uninstall -qqy jax-cuda13-plugin jax-cuda13-pjrt
fi
echo "Installing $jax into .venv" >&2
pip "$jax" "$@"
