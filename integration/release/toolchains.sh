#!/usr/bin/env bash
# Installs the image's toolchains and emulators. It needs `handheld` on the PATH.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=integration/tools.sh
source integration/tools.sh

from_apt tool

# handheld unpacks the runtimes for ARM itself, for the cells that need them.
project=$(mktemp -d)
trap 'rm -r "$project"' EXIT
touch "$project"/{Any.cs,Any.java,any.aar}
cat > "$project/mobile.kdl" << 'END'
device "nexus-5"
device "pixel-8"
target "mono" toolchain="mono" { sources "Any.cs"; }
target "java" toolchain="external" platform="android" { output "any.aar"; run "any" { driver "Any.java"; }; }
END
handheld -C "$project" doctor --install-missing
