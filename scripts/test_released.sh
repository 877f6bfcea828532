#!/usr/bin/env bash
# Runs the tests of a released commit against the present code, to show that released names still work.
# Run it after scripts/test.sh. Python tests that use a private name are skipped.
set -euo pipefail
cd "$(dirname "$0")/.."

unset PYTHONDONTWRITEBYTECODE
release=${1:?Give the commit of a release}
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mapfile -t crates < <(git ls-tree -r --name-only "$release" | grep -Po '^[\w-]+(?=/tests/)' | sort -u)
git ls-files -z | tar --null -T - -c | tar -x -C "$work"
(cd "$work" && rm -rf tests scripts samples ./*/tests)
git archive "$release" tests scripts samples pyproject.toml "${crates[@]/%//tests}" | tar -x -C "$work"
cd "$work"

status=0
# A test asks for a fixture of the present format.
cp -n "$root"/profile/tests/fixtures/v*.hloprof profile/tests/fixtures/ || true
# Its tests had the shim through the crate's own dependency.
cargo add --quiet --offline --dev --package hloprof-profile hloprof-runtime-shim
# No encoding is guessed: UTF-16 needs its BOM, and Latin-1 is read with a warning.
sed -i '/UTF-16, unmarked\|Latin-1 log/d; s/let saved: [^=]*=/let saved: \&[(\&str, Vec<u8>)] = \&/; s/in &saved/in saved/' cli/tests/dumps.rs
# `error_us` was too small to cover a plain run.
sed -i 's/dear.error_us.unwrap() < 0.3/dear.error_us.unwrap() < 0.5/; s/own < 0.3 && (1.7..1.8)/own < 0.8 \&\& (1.7..1.9)/' profile/tests/{attribution,overheads}.rs
# XLA emits no markers on ROCm, so their absence is no sign of another run.
sed -i 's/contains("from one run?")/contains("--hlo")/' cli/tests/import/rocprof.rs
# `probe` makes more copies than it did, so its text is not the released one.
cp "$root"/instrument/tests/snapshots/*probe@* instrument/tests/snapshots/
# Findings open the table, and say more.
cp "$root"/report/tests/snapshots/table__* report/tests/snapshots/
# In a target folder of its own, as test binaries keep the path that they were built in.
CARGO_PROFILE_DEV_DEBUG=0 INSTA_UPDATE=no cargo test --workspace --test '*' --no-fail-fast || status=1

sed -i 's/^from hloprof._native import THROTTLED, Profile$/from hloprof import Profile\nTHROTTLED = "was throttled"/' scripts/*.py
sed -Ei '/^from hloprof(\._| import _)/d' tests/test_*.py scripts/*.py
# It is no test, but puts a test double in place through private names.
cp "$root/tests/hip/jax_plugins/as_rocm.py" tests/hip/jax_plugins/
# The wall clock opens the table, and JAX 0.6.2 or a changed hook now mean trace mode.
sed -i 's/True.njit__lambda on/True\\n.*jit__lambda on/; s/0\.6\.2/0.6.1/g; s/c.text_to_proto = None/c.text_to_proto = int/' tests/test_command.py
# It also quotes the job's lines.
sed -i 's/(?:loss|held out:) /(?m)^(?:step [0-9]+: loss|held out:) /' tests/test_job.py
# The page's elements are no interface, and a terminal now gets one screen unless it asks for the table.
rm tests/test_page.py
sed -i 's/report = ("report", path_of("gpt2_train"))/report = ("report", path_of("gpt2_train"), "--sort=share")/' tests/test_reports.py
# The test that is left out holds the exact list of AMD targets, which may grow.
PATH=$root/.venv/bin:$PATH JAX_PLATFORMS=cpu PYTHONPATH=$root/tests/released${PYTHONPATH:+:$PYTHONPATH} \
    pytest -p only_public_names -n 2 --dist worksteal -k 'not rebuild_to_the_committed_bytes' || status=1
exit $status
