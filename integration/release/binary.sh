#!/usr/bin/env bash
# Usage: binary.sh TAG FOLDER
# Packs the archive that `cargo binstall` and the CI templates download, and its checksum.
set -euo pipefail
tag=${1:?name the tag, like v1.2.3}
folder=$(realpath "${2:?name a folder for the archive}")
cd "$(dirname "$0")/../.."

id=$(cargo pkgid)
if [[ $tag != "v${id##*[#@]}" ]]; then
    echo "the tag is $tag, but Cargo.toml has version ${id##*[#@]}" >&2
    exit 1
fi

cargo build --locked --profile dist
archive=handheld-$(rustc --print host-tuple).tar.gz
mkdir -p "$folder"
tar -czf "$folder/$archive" LICENSE -C "${CARGO_TARGET_DIR:-target}/dist" handheld
cd "$folder"
sha256sum "$archive" > "$archive.sha256"
