#!/bin/sh
# usage: translate.sh MODULE RUNTIME_FILE...
# Writes module.c and module.h, and copies the runtime that came with wasm2c beside them.
set -eu
wasm2c "$1" --module-name=m --output=module.c
shift
grep -q '^/\* import:' module.h || echo '#define HAS_NO_IMPORTS' >> module.h
# The linker makes the stack pointer the first variable.
pointer=$(sed -n 's/^  u32 \(w2c_[A-Za-z0-9_]*\);$/\1/p' module.h | head -n 1)
[ -z "$pointer" ] || echo "#define STACK_POINTER $pointer" >> module.h

# Guard pages would take 8GiB of addresses, which a phone does not give. The real stack limits the depth of calls.
echo '#define WASM_RT_MAX_CALL_STACK_DEPTH 1000000000' > wasm-rt.h
if grep -q Z_m_instance_t module.h; then
    echo '#define HAS_OLD_NAMES' >> module.h
    echo '#define WASM_RT_MEMCHECK_SIGNAL_HANDLER 0' >> wasm-rt.h
else
    echo '#define WASM_RT_USE_MMAP 0' >> wasm-rt.h
fi

prefix=$(dirname "$(command -v wasm2c)")/..
for name; do
    # Older versions have fewer files.
    touch "$name"
    for folder in src/wasm2c share/wabt/wasm2c include; do
        if [ -f "$prefix/$folder/$name" ]; then
            cat "$prefix/$folder/$name" >> "$name"
            break
        fi
    done
done
