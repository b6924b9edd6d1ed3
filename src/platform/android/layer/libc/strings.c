/* Functions of strings that glibc lacks, or that mean something else there. */
#include "layer.h"

#include <fnmatch.h>
#include <limits.h>

size_t bionic_strlcpy(char *to, const char *from, size_t size) {
    size_t length = strlen(from);
    if (size > 0) *(char *)mempcpy(to, from, length < size ? length : size - 1) = '\0';
    return length;
}

size_t bionic_strlcat(char *to, const char *from, size_t size) {
    size_t length = strnlen(to, size);
    return length + bionic_strlcpy(to + length, from, size - length);
}

/* bionic's leave their argument as it is. */
static char *copy_of_path(char **copy, const char *path) {
    if (!*copy) *copy = own_memory(PATH_MAX);
    memmove(*copy, path ? path : "", strnlen(path ? path : "", PATH_MAX - 2) + 1);
    return *copy;
}

char *__xpg_basename(char *path);
char *dirname(char *path);

char *bionic_basename(const char *path) {
    static PER_THREAD char *copy;
    return __xpg_basename(copy_of_path(&copy, path));
}

char *bionic_dirname(const char *path) {
    static PER_THREAD char *copy;
    return dirname(copy_of_path(&copy, path));
}

int bionic_fnmatch(const char *pattern, const char *name, int flags) {
    /* The first two flags have each other's values. */
    return fnmatch(pattern, name, (flags & ~3) | (flags & 1 ? FNM_NOESCAPE : 0) | (flags & 2 ? FNM_PATHNAME : 0));
}

const char *bionic_getprogname(void) {
    return program_invocation_short_name;
}
