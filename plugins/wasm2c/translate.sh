#!/bin/sh
# usage: translate.sh MODULE
# Writes module.c and module.h, and copies the runtime that came with wasm2c beside them.
set -eu
wasm2c "$1" --module-name=m --output=module.c
if ! grep -q Z_m_instance_t module.h; then
    echo "this is wasm2c $(wasm2c --version), but the plugin's host is written for the names of 1.0.32" >&2
    exit 1
fi
grep -q '^/\* import:' module.h || echo '#define HAS_NO_IMPORTS' >> module.h
# The linker makes the stack pointer the first variable.
pointer=$(sed -n 's/^  u32 \(w2c_[A-Za-z0-9_]*\);$/\1/p' module.h | head -n 1)
[ -z "$pointer" ] || echo "#define STACK_POINTER $pointer" >> module.h
prefix=$(dirname "$(command -v wasm2c)")/..
for name in wasm-rt.h wasm-rt-impl.h wasm-rt-impl.c; do
    for folder in src/wasm2c share/wabt/wasm2c include; do
        [ ! -f "$prefix/$folder/$name" ] || cp "$prefix/$folder/$name" .
    done
done
