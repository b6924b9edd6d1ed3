/* What a program asks about its system and its user. */
#include "layer.h"

#include <sys/resource.h>

/* bionic's number for each, and glibc's. */
static const short configurations[][2] = {
    {0x00, _SC_ARG_MAX},          {0x05, _SC_CHILD_MAX},        {0x06, _SC_CLK_TCK},
    {0x09, _SC_LINE_MAX},         {0x0a, _SC_NGROUPS_MAX},      {0x0b, _SC_OPEN_MAX},
    {0x19, _SC_VERSION},          {0x26, _SC_IOV_MAX},          {0x27, _SC_PAGESIZE},
    {0x28, _SC_PAGESIZE},         {0x3b, _SC_MAPPED_FILES},     {0x46, _SC_TIMERS},
    {0x47, _SC_GETGR_R_SIZE_MAX}, {0x48, _SC_GETPW_R_SIZE_MAX}, {0x49, _SC_LOGIN_NAME_MAX},
    {0x4e, _SC_TTY_NAME_MAX},     {0x4f, _SC_THREADS},          {0x60, _SC_NPROCESSORS_CONF},
    {0x61, _SC_NPROCESSORS_ONLN}, {0x62, _SC_PHYS_PAGES},       {0x63, _SC_AVPHYS_PAGES},
    {0x64, _SC_MONOTONIC_CLOCK},  {0x6e, _SC_CPUTIME},          {0x6f, _SC_HOST_NAME_MAX},
    {0x79, _SC_SYMLOOP_MAX},      {0x7a, _SC_THREAD_CPUTIME},
};
enum { KEYS_MAX = 0x4b, STACK_MIN = 0x4c, FIRST_OF_CACHES = 0x8f, LAST_OF_CACHES = 0x9d, LAST_CONFIGURATION = 0x9e };

long bionic_sysconf(int name) {
    for (size_t index = 0; index < COUNT(configurations); index++) {
        if (configurations[index][0] == name) return sysconf(configurations[index][1]);
    }
    if (name == KEYS_MAX) return MOST_KEYS;
    if (name == STACK_MIN) return LEAST_STACK;
    /* Both number the sizes of caches in the same order. */
    if (name >= FIRST_OF_CACHES && name <= LAST_OF_CACHES) return sysconf(_SC_LEVEL1_ICACHE_SIZE + name - FIRST_OF_CACHES);
    if (name < 0 || name > LAST_CONFIGURATION) return fail_with(EINVAL);
    not_covered(own_text("sysconf(%#x)", name), CALLER);
}

int bionic_getrlimit(int resource, struct rlimit *limit) {
    int result = getrlimit(resource, limit);
    if (result == 0 && resource == RLIMIT_STACK) limit->rlim_cur = main_stack_size();
    return result;
}

struct bionic_passwd {
    const char *name, *password;
    uid_t user;
    gid_t group;
#ifndef __arm__
    const char *full_name;
#endif
    const char *home, *shell;
};

/* Android has no file of users, and makes an entry up for any id. */
int bionic_getpwuid_r(uid_t user, struct bionic_passwd *entry, char *texts, size_t size, struct bionic_passwd **found) {
    (void)texts, (void)size;
    *entry = (struct bionic_passwd){.name = "u0_a0", .user = user, .group = user, .home = "/data", .shell = "/bin/sh"};
    *found = entry;
    return 0;
}

struct bionic_passwd *bionic_getpwuid(uid_t user) {
    static struct bionic_passwd entry;
    struct bionic_passwd *found;
    bionic_getpwuid_r(user, &entry, NULL, 0, &found);
    return found;
}

/* The options tune Android's allocators, but for one that turns the tags in pointers off. */
int bionic_mallopt(int option) {
    enum { SET_TAGGING_LEVEL = -204 };
    if (option == SET_TAGGING_LEVEL) not_covered("mallopt(M_BIONIC_SET_HEAP_TAGGING_LEVEL)", CALLER);
    return 1;
}

#ifdef __arm__
int bionic_cacheflush(char *start, char *end) {
    __builtin___clear_cache(start, end);
    return 0;
}
#endif
