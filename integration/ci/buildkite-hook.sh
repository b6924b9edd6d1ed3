#!/usr/bin/env bash
# Runs before each step. Cargo builds nothing if the agent has this revision already.
set -e
(cd / && cargo install --locked --root "$HOME/.handheld-tool" --git "${HANDHELD_GIT:?}" handheld)
export PATH="$HOME/.handheld-tool/bin:$PATH"
