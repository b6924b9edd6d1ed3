/* Looks names up in the table that names.rs makes of names.kdl. It is a file apart, as it declares no types. */
#include "layer.h"

struct system_library {
    const char *name;
    int level;
};

/* It defines `names`, in the order of `strcmp`, and `system_libraries`. */
#include "names.inc"

static int compare_name(const void *name, const void *entry) {
    return strcmp(name, ((const struct name *)entry)->name);
}

const struct name *find_name(const char *name) {
    return bsearch(name, names, COUNT(names), sizeof *names, compare_name);
}

void *address_of_name(const struct name *name) {
    if (name->treatment == TRANSLATED) return (void *)name->target;
    /* This machine's glibc may be too old to have it. */
    void *address = name->treatment == FORWARDED ? dlsym(own_library, name->target) : NULL;
    return address ? address : trap_for(name->name);
}

bool is_system_library(const char *name) {
    for (size_t index = 0; index < COUNT(system_libraries); index++) {
        if (!strcmp(system_libraries[index].name, name)) return system_libraries[index].level <= api_level;
    }
    return false;
}

bool is_listed_whole(const char *library) {
    static const char *const whole[] = {"libc.so", "libm.so", "libdl.so", "liblog.so", "libstdc++.so"};
    for (size_t index = 0; index < COUNT(whole); index++) {
        if (!strcmp(whole[index], library)) return true;
    }
    return false;
}
