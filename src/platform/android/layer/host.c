/* The program that qemu starts. It holds what only a program can, and leaves the rest to the layer. */
#include "host.h"

#include <dlfcn.h>
#include <stdio.h>

/* A program's own thread-local data comes right after the thread pointer, where Android code expects bionic's slots.
 * The first two of those are glibc's, and slot 5 is the stack's guard value. */
__thread unsigned long android_slots[RESERVED_TLS / sizeof(long)] = {[5 - 2] = (unsigned long)0x68616e6468656c00};

/* Java's libraries call these in the place of the JVM's own, which would give an Android library to glibc's loader. */
static struct java_hooks hooks;

void *JVM_LoadLibrary(const char *path, unsigned char throws) {
    return hooks.load(path, throws);
}

void *JVM_FindLibraryEntry(void *library, const char *name) {
    return hooks.find(library, name);
}

void JVM_UnloadLibrary(void *library) {
    /* Android keeps an app's libraries until the app ends. */
    (void)library;
}

int main(int count, char **arguments) {
    /* If it has been preloaded, it stands before glibc for all. If not, it does so only for the code that it loads. */
    void *layer = dlopen("_watcher.so", RTLD_NOW | RTLD_LOCAL);
    start_function *start = layer ? (start_function *)dlsym(layer, "start_layer") : NULL;
    if (!start) {
        fprintf(stderr, "%s\n", dlerror());
        return 125;
    }
    return start(count, arguments, layer, &hooks);
}
