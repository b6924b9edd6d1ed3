/* What the program in host.c and the layer agree on. */
#pragma once

/* The bytes after the thread pointer that are kept for bionic's slots, and for an Android program's own data. */
#define RESERVED_TLS (16 << 10)

struct java_hooks {
    void *(*load)(const char *path, unsigned char throws);
    void *(*find)(void *library, const char *name);
};

typedef int start_function(int count, char **arguments, void *layer, struct java_hooks *hooks);
