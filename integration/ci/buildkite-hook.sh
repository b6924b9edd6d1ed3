#!/usr/bin/env bash
# Runs before each step. It takes the handheld that the agent has, or the release's binary, or else compiles it.
set -e
HANDHELD_VERSION=0.1.0
tool=$HOME/.handheld-tool/$HANDHELD_VERSION
export PATH="$tool/bin:$PATH"
if [[ $(handheld --version 2> /dev/null) != "handheld $HANDHELD_VERSION" ]]; then
    mkdir -p "$tool/bin"
    curl -fsSL "${HANDHELD_GIT%.git}/releases/download/v$HANDHELD_VERSION/handheld-x86_64-unknown-linux-gnu.tar.gz" |
        tar -xzC "$tool/bin" handheld ||
        (cd / && cargo install --locked --root "$tool" --git "${HANDHELD_GIT:?}" --tag "v$HANDHELD_VERSION" handheld)
fi
