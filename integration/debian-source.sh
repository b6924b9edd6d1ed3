#!/usr/bin/env bash
# Usage: debian-source.sh PACKAGE FOLDER
# Unpacks a project as its makers published it, from apt's sources. It needs no root, and leaves apt's own lists alone.
set -euo pipefail
mkdir -p "$2"
folder=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

mkdir -p parts lists/partial
for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.{list,sources}; do
    if [[ -f $file ]]; then
        sed -E 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$file" > "parts/${file##*/}"
    fi
done
apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$work/parts"
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o APT::Sandbox::User=root)
# Other distributors' archives may have no sources.
"${apt[@]}" update 2> /dev/null || true
"${apt[@]}" source --download-only "$1"
tar -xf "$1"_*.orig.tar.?z --strip-components=1 -C "$folder"
