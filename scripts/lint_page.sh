#!/usr/bin/env bash
# Formats the page's scripts, and checks them against their type annotations. It needs npm.
set -euo pipefail
cd "$(dirname "$0")/../report/src/formats/html/scripts"
npx --yes prettier@3 --print-width 120 --log-level warn --write .
npx --yes --package typescript@5 tsc --noEmit --allowJs --checkJs --noUnusedLocals --noUnusedParameters --target esnext ./*.d.ts ./*.js ./*/*.js
