#!/usr/bin/env bash
# Installs hloprof in each way that the README gives, outside the checkout, and profiles a job with it.
# It needs the wheel of scripts/install.sh. With --quick, it installs only that, and builds nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# A repository of the files as they are now, committed or not.
mkdir "$work/repository"
git ls-files -z --cached --others --exclude-standard |
    tar --null --ignore-failed-read -T - -c | tar -x -C "$work/repository"
git -C "$work/repository" init --quiet
git -C "$work/repository" add --all
git -C "$work/repository" -c user.name=test -c user.email=test@example.com commit --quiet -m test
url=file://$work/repository
cd "$work"
cat >job.py <<'END'
import jax, jax.numpy as jnp
step, x = jax.jit(lambda x: jnp.tan(x * 1e9) + x), jnp.linspace(1, 2, 1 << 18)
for _ in range(8):
    step(x).block_until_ready()
END

unset PYTHONDONTWRITEBYTECODE PYTHONPATH HLOPROF_PYTHON
export JAX_PLATFORMS=cpu CARGO_TARGET_DIR=$root/target

"${PYTHON:-python3}" -m venv venv
pip() { venv/bin/python -m pip --disable-pip-version-check --quiet "$@"; }

# Takes the command. Some fused op must get a cost.
profiles() {
    rm -f job.hloprof
    "$1" --version
    "$1" run -o job.hloprof job.py >/dev/null
    "$1" report job.hloprof --format json |
        python3 -c 'import json, sys; assert any(row["self_us"] for row in json.load(sys.stdin))'
}

echo "From the wheel"
pip install --no-compile jax "$root"/target/wheels/*.whl
profiles venv/bin/hloprof
HLOPROF=stamp HLOPROF_OPTIONS='-o switched.hloprof' venv/bin/python job.py 2>/dev/null
test -s switched.hloprof
ls venv/lib/*/site-packages/hloprof{/py.typed,/_native.pyi,-*.dist-info/licenses/LICENSE} >/dev/null

[ "${1:-}" != --quick ] || exit 0

echo "With pip, from git"
pip uninstall --yes hloprof
pip install "git+$url"
profiles venv/bin/hloprof

echo "With cargo, from git"
# While an earlier run's checkout exists, cargo takes what it built from that for fresh.
rm -rf "${CARGO_HOME:-$HOME/.cargo}"/git/checkouts/repository-*
cargo install --quiet --locked --root cargo --git "$url" hloprof-cli
cargo/bin/hloprof ops "$root/samples/dumps/planted.hlo" --op 'tan*' | grep tan >/dev/null
PATH=$work/venv/bin:$PATH profiles cargo/bin/hloprof
