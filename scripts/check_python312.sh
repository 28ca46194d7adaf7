#!/usr/bin/env bash
# Checks that `lazy import` is the only syntax that Python 3.12 does not support.
set -euo pipefail
directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT
cp -r pconv benchmarks tests "$directory"
find "$directory" -name '*.py' -exec sed -i 's/^lazy //' {} +
.venv/bin/ruff check --isolated --no-cache --target-version py312 --select F "$directory"
