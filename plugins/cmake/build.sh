#!/bin/sh
# usage: build.sh CONFIGURE PROJECT TARGETS OUTPUTS [OPTION]...
# TARGETS and OUTPUTS have a name on each line. Each output is looked for in the build tree, and copied to _out.
set -euf
configure=$1 project=$2 targets=$3 outputs=$4
shift 4

# CMake reads the compilers and their flags from the environment, but for these.
export ASM="$CC" ASMFLAGS="$CFLAGS"
$configure -G "Unix Makefiles" -S "$project" -B _build -DCMAKE_AR="$(command -v "$AR")" \
    -DCMAKE_C_STANDARD_LIBRARIES="${LDLIBS:-}" -DCMAKE_CXX_STANDARD_LIBRARIES="${LDLIBS:-}" \
    -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF --no-warn-unused-cli "$@" > _configure.log 2>&1 || {
    grep -v '^-- ' _configure.log >&2
    exit 1
}

IFS='
'
# shellcheck disable=SC2086
cmake --build _build --target ${targets:-all}

for name in $outputs; do
    # Only Emscripten's toolchain file gives a module its extension.
    found=$(find _build -name CMakeFiles -prune -o ! -type d \( -path "*/$name" -o -path "*/${name%.wasm}" \) -print | sort)
    if [ -z "$found" ]; then
        echo "the project built no $name, but these:" >&2
        find _build -name CMakeFiles -prune -o -type f \( -perm -u+x -o -name '*.a' -o -name '*.js' \) -printf '  %P\n' >&2
        exit 1
    elif [ -f "_build/$name" ]; then
        found=_build/$name
    elif [ "$(echo "$found" | wc -l)" -gt 1 ]; then
        printf 'several files are called %s; give its path below _build:\n%s\n' "$name" "$found" >&2
        exit 1
    fi
    cp -L "$found" "_out/$name"
done
