#!/usr/bin/env bash
# Usage: ndk.sh FOLDER
# Makes a stand-in for an NDK from clang, glibc's headers and stubs. What it links can run only on Android, or the layer.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1/toolchains/llvm/prebuilt/linux-x86_64/bin"
cd "$1/toolchains/llvm/prebuilt/linux-x86_64"
ln -sf "$(command -v clang)" bin/clang
ln -sf "$(command -v llvm-ar)" bin/llvm-ar

data=" stdin stdout stderr environ __sF __stack_chk_guard _ctype_ __fe_dfl_env _ZSt7nothrow "
words=$(sed -E 's#//.*##; s/^[a-z]+ "/"/; s/ (since|only|drivers)=[^ ]+//g; s/=\w+//g' "$here/../../src/platform/android/names.kdl")
for name in $(tr -d '"' <<< "$words" | tr -s ' ' '\n' | grep -v '^__aeabi_[^mr]' | sort -u) no_such_function; do
    if [[ $data == *" $name "* ]]; then echo "char ${name}[8];"; else echo "void $name(void) {}"; fi
done > stubs.c
echo 'LIBC { global: *; };' > stubs.map
cat > start.c << 'END'
int main(int, char **, char **);
void __libc_init(void *, void *, void *, void *);
void *__dso_handle;
__attribute__((used)) static void start(void *stack) { __libc_init(stack, 0, main, 0); }
#ifdef __arm__
__asm__(".globl _start\n_start: mov r0, sp\nb start");
#else
__asm__(".globl _start\n_start: mov x0, sp\nb start");
#endif
END

# Usage: add_target CLANGS_NAME NDKS_NAME DEBIANS_NAME
add_target() {
    local cc=(clang "--target=${1}21" -w -fno-builtin -fPIC -nostdlib -fuse-ld=lld) libraries=sysroot/usr/lib/$2 level name
    mkdir -p "$libraries"
    "${cc[@]}" -shared stubs.c -Wl,-soname,libc.so,--version-script=stubs.map -o "$libraries/libc.so"
    "${cc[@]}" -c start.c -o "$libraries/crtbegin_dynamic.o"
    echo 'void *__dso_handle __attribute__((visibility("hidden")));' | "${cc[@]}" -c -xc - -o "$libraries/crtbegin_so.o"
    for name in crtend_android crtend_so; do "${cc[@]}" -c -xc /dev/null -o "$libraries/$name.o"; done
    for name in m dl log android; do "${cc[@]}" -shared -xc /dev/null "-Wl,-soname,lib$name.so" -o "$libraries/lib$name.so"; done
    llvm-ar rc "$libraries/libunwind.a"
    cp "$("$3-gcc" -print-libgcc-file-name)" "$libraries/libgcc.a"
    for level in 21 30 35; do
        cat > "bin/$1$level-clang" << END
#!/bin/sh
top=\$(dirname "\$(dirname "\$0")")
exec "\$top/bin/clang" --target=$1$level -w -nostdlibinc -isystem /usr/$3/include -include "\$top/bionic.h" -fuse-ld=lld \\
    -fno-emulated-tls -rtlib=libgcc -unwindlib=none -B "\$top/$libraries" -L "\$top/$libraries" -Wl,-z,common-page-size=16384 "\$@"
END
        chmod +x "bin/$1$level-clang"
    done
}
cp "$here/bionic.h" .
add_target aarch64-linux-android aarch64-linux-android aarch64-linux-gnu
add_target armv7a-linux-androideabi arm-linux-androideabi arm-linux-gnueabi
