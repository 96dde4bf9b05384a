#!/usr/bin/env bash
# Builds the enforcer that came with this action, unless the runner has one.
set -euo pipefail

command -v enforcer && exit

root=$(mktemp --directory)
trap 'rm --recursive --force "$root"' EXIT
cargo install --locked --path "$GITHUB_ACTION_PATH/../../../enforcer" --root "$root"
if ((EUID == 0)); then sudo=(); else sudo=(sudo); fi
# On GitHub's runners, anyone may write to /usr/local/bin.
"${sudo[@]}" install "$root/bin/enforcer" /usr/bin/enforcer
