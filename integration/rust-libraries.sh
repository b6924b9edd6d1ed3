#!/usr/bin/env bash
# Usage: rust-libraries.sh SYSROOT TARGET...
# Builds Rust's library from the rust-src in SYSROOT, for targets that conda-forge has none for.
set -euo pipefail
export PATH=$1/bin:$PATH
rustlib=$1/lib/rustlib
shift
[[ ! -d $rustlib/${*: -1} ]] || exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cargo init --quiet --lib --vcs none --name empty
RUSTC_BOOTSTRAP=1 CARGO_PROFILE_RELEASE_OPT_LEVEL=0 \
    cargo build --quiet --release -Zbuild-std=std,panic_abort,test --target-dir target "${@/#/--target=}"
for target in "$@"; do
    mkdir -p "$target/lib/self-contained"
    cp target/"$target"/release/deps/*.r{lib,meta} "$target/lib"
    [[ $target != wasm32-wasip1 ]] || cp /usr/lib/wasm32-wasi/{crt1*.o,libc.a} "$target/lib/self-contained"
    cp -r "$target" "$rustlib"
done
