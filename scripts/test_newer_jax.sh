#!/usr/bin/env bash
# Runs the Python tests on JAX 0.11.2, with the real XLA:GPU compiler, and on the newest JAX, and those of
# that compiler on 0.10.2, and those of trace mode on 0.8 and 0.6.2. It needs no GPU, but Python 3.12 or
# newer (PYTHON names it; OLDEST_PYTHON may name 3.10), the wheel and .venv of scripts/test.sh, and 4 GB.
# It runs those that depend most on the version. With --all it runs all, which takes 25 minutes.
set -euo pipefail
cd "$(dirname "$0")/.."

unset PYTHONDONTWRITEBYTECODE
export OPENBLAS_NUM_THREADS=1
[ "${1:-}" != --all ] || export HLOPROF_ALL=1

# Takes a venv and packages.
install_into() {
    venv=$1
    shift
    [ -x "$venv/bin/python" ] || "${PYTHON:-python3.12}" -m venv --without-pip "$venv"
    pip() { .venv/bin/uv pip install --quiet --python "$venv/bin/python" "$@"; }
    pip --upgrade "$@" ${HLOPROF_ALL:+flax optax} wrapt 'pytest>=8.4' pytest-xdist
    pip --force-reinstall --no-deps target/wheels/*.whl
}

install_with_gpu_compiler() {
    install_into "$1" "jax==$2" "jax-cuda13-pjrt==$2" "jax-cuda13-plugin==$2" nvidia-cuda-nvcc
    # Without it, the tests of the GPU compiler would only be skipped.
    "$venv/bin/python" -c 'import jax_cuda13_plugin'
}

run_tests() { JAX_PLATFORMS=cpu "$venv/bin/python" -m pytest -n 2 --dist worksteal "$@"; }

# Takes a `-k` expression, and the names of test files.
run_those_or_all() {
    local chosen=(-k "$1")
    for name in "${@:2}"; do chosen+=("tests/test_$name.py"); done
    if [ "${HLOPROF_ALL:-}" ]; then run_tests; else run_tests "${chosen[@]}"; fi
}

# The version that made the sample dumps and the H100's description.
install_with_gpu_compiler .venv-gpu-compiler 0.11.2
run_those_or_all '' gpu_compiler same_program corpus random_fusions
install_into .venv-newest jax
run_those_or_all 'not unchanged and not process and not buffer and not two_commands' devices trace measure unbroken hook trace_mode wall_clock
install_with_gpu_compiler .venv-oldest 0.10.2
if [ "${HLOPROF_ALL:-}" ]; then
    run_tests tests/test_same_program.py
else
    run_tests tests/test_same_program.py -k 'collectives or offloaded'
fi

# These have no hook.
install_into .venv-0.8 'jax==0.8.*'
run_tests tests/test_trace_mode.py tests/test_wall_clock.py -k 'not collection and not perfetto and not two_commands'
PYTHON=${OLDEST_PYTHON:-${PYTHON:-}} install_into .venv-0.6 jax==0.6.2
run_tests tests/test_trace_mode.py tests/test_wall_clock.py
