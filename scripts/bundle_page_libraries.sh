#!/usr/bin/env bash
# Rebuilds the libraries that the page holds, and their licences, from package-lock.json. It needs npm.
# The result is committed, so that building hloprof needs none.
set -euo pipefail
cd "$(dirname "$0")/../report/src/formats/html/vendor"
trap 'rm -rf node_modules' EXIT
npm ci --silent
for package in $(npm ls --omit=dev --all --parseable | tail -n +2 | sort); do
    printf '%s\n\n%s\n\n' "$(node -p "with (require('$package/package.json')) name + ' ' + version")" "$(cat "$package/LICENSE")"
done >LICENSES.txt
# Every page is a copy, so it must hold the licences too.
npx esbuild entry.js --bundle --minify --global-name=libraries --legal-comments=none --log-level=warning \
    --banner:js="/*"$'\n'"$(cat LICENSES.txt)"$'\n'"*/" --outfile=libraries.min.js
