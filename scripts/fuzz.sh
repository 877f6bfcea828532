#!/usr/bin/env bash
# Fuzzes `parse` (the default), `rewrite` or `import`, for 600 seconds or as many as the second argument says.
# It needs `cargo install cargo-fuzz`. The code under test has no `unsafe`, so no sanitizer is used.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${1:-parse}
export CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16
mkdir -p "fuzz/corpus/$target"
seeds=(instrument/tests/cases instrument/tests/probe_cases cli/tests/cases samples/dumps ${HLOPROF_SHARED:+"$HLOPROF_SHARED/corpus"})
longest=8192
if [ "$target" = import ]; then
    seeds=(cli/tests/cases cli/tests/refusals samples/traces) longest=200000
    for packed in profile/tests/fixtures/traces/*.{csv,pb}.gz; do gzip -dc "$packed" >"fuzz/corpus/import/${packed##*/}"; done
    for packed in profile/tests/fixtures/traces/*.xz; do xz -dc "$packed" >"fuzz/corpus/import/${packed##*/}"; done
    python3 -m zipfile -e profile/tests/fixtures/traces/mixed.nsys-jax.zip fuzz/corpus/import
    xz -df fuzz/corpus/import/dump/*.xz
fi
cargo fuzz run --target-dir fuzz/target --sanitizer none --debug-assertions "$target" "fuzz/corpus/$target" "${seeds[@]}" \
    -- -max_total_time="${2:-600}" -max_len=$longest -timeout=10
