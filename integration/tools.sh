# shellcheck shell=bash
# What the test scripts share. They read it from the top of the checkout.

# The tests look for their tools in this folder.
kept=${CARGO_TARGET_DIR:-$PWD/target}/tmp

# Usage: from_conda FOLDER PACKAGE...
from_conda() {
    [[ ! -d $kept/$1 ]] || return 0
    if ! command -v micromamba > /dev/null; then
        echo "${*:2} must come from conda-forge: put micromamba on the PATH (https://mamba.readthedocs.io)" >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$kept/$1" --channel conda-forge "${@:2}"
}

# Usage: from_apt NODES [PACKAGE...]
# Installs the packages of the nodes in toolchains/packages.kdl that the pattern NODES matches.
from_apt() {
    local missing=() offered=() names name as_root=(env DEBIAN_FRONTEND=noninteractive)
    for names in $(sed -En "s/^($1) .*packages=\"([^\"]*)\".*/\2/p" toolchains/packages.kdl) "${@:2}"; do
        # shellcheck disable=SC2086
        [[ $(dpkg-query -W -f ' ${db:Status-Status} ' ${names//|/ } 2> /dev/null) == *' installed '* ]] || missing+=("$names")
    done
    ((${#missing[@]})) || return 0

    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get -q update || echo "some of apt's sources could not be reached" >&2
    for names in "${missing[@]}"; do
        for name in ${names//|/ }; do
            [[ $names == *"|"* && -z $(apt-cache show --no-all-versions "$name" 2> /dev/null) ]] || break
        done
        offered+=("$name")
    done
    "${as_root[@]}" apt-get -q install -y --no-install-recommends "${offered[@]}"
}
