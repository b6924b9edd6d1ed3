/* A layer over glibc that loads Android's files, and answers their calls as bionic would.
 *
 * names.kdl lists each name that such a file may import. A function here that is called `bionic_NAME` stands for NAME.
 * A plain call, such as one to `malloc`, reaches the watcher's function if there is one, and otherwise glibc's. */
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host.h"
#include "instrument.h"

#define EXPORT __attribute__((visibility("default")))
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
#define CALLER ((uintptr_t)__builtin_return_address(0))
#define COUNT(array) (sizeof(array) / sizeof *(array))
/* glibc's own function, past the watcher's. */
#define REAL(name)                                  \
    ({                                              \
        static __typeof__(name) *real;              \
        if (!real) real = dlsym(RTLD_NEXT, #name);  \
        real;                                       \
    })

#define HOST_PAGE 4096

/* The device, and the app that is installed on it. */
extern int api_level;
extern const char *app_folder;
/* Nothing, unless a program is run. */
extern const char *program_path;
/* The layer's own handle. Its names come before glibc's. */
extern void *own_library;

/* A file that has been mapped, or one of Android's own libraries. */
struct image {
    const char *path, *name;
    bool is_systems, is_program;
    /* A driver is built for glibc. */
    bool is_driver;
    bool is_static, is_linked, is_started, is_global, is_permanent, is_gone, has_text_relocations;
    /* Whether it imports anything from the layer. */
    bool uses_libc;
    int references;

    uintptr_t bias, start, end, entry;
    size_t page;
    const ElfW(Phdr) *segments;
    int segment_count;
    const ElfW(Dyn) *dynamic;
    const char *strings;
    const ElfW(Sym) *symbols;
    const ElfW(Half) *versions;
    const uint32_t *hash, *gnu_hash;
    const ElfW(Phdr) *tls;
    size_t tls_module;

    struct image **needed;
    size_t needed_count;
    /* Itself and all that it needs, breadth first. */
    struct image **group;
    size_t group_count;
    struct image *next;
};

/* Why a library could not be loaded. */
struct refusal {
    enum obstacle_kind kind;
    char subject[256];
    const char *file;
};

/* obstacles.c */
__attribute__((noreturn)) void halt(enum obstacle_kind kind, const char *subject, const char *file);
_Noreturn void not_covered(const char *what, uintptr_t caller);
/* As bionic does where it finds a mistake of the program's. */
__attribute__((noreturn, format(printf, 1, 2))) void fatal(const char *format, ...);
bool refuse_with(struct refusal *refusal, enum obstacle_kind kind, const char *subject, const char *file);
/* An address that ends the run once it is called, read or written. */
void *trap_for(const char *name);
void start_traps(void);

/* own.c */
void *own_memory(size_t size);
__attribute__((format(printf, 1, 2))) char *own_text(const char *format, ...);
char *read_own_file(const char *path);

/* names.c */
enum treatment { FORWARDED, TRANSLATED, UNCOVERED };
struct name {
    const char *name;
    enum treatment treatment;
    /* The first API level that has it. */
    int level;
    /* Whether a driver gets it too, as it deals with the layer's own files. */
    bool is_for_drivers;
    /* glibc's name for it, or the layer's function. */
    const void *target;
};
const struct name *find_name(const char *name);
void *address_of_name(const struct name *name);
/* Whether the device has such a library of its own. */
bool is_system_library(const char *name);
/* Whether names.kdl has all that one of those exports. */
bool is_listed_whole(const char *library);

/* image.c */
struct image *map_image(const char *path, struct refusal *refusal);
void protect_image(const struct image *image, bool is_relocating);
uintptr_t dynamic_value(const struct image *image, long tag);
const ElfW(Phdr) *find_segment(const struct image *image, uint32_t type);
size_t symbol_count(const struct image *image);
const ElfW(Sym) *exported_symbol(const struct image *image, const char *name);
/* The library that an import's version names, if it has a version. */
const char *wanted_library(const struct image *image, size_t symbol);

/* binding.c */
/* A symbol of an image, or else an address that the layer gives. A weak import may have neither. */
struct binding {
    const struct image *image;
    const ElfW(Sym) *symbol;
    void *address;
};
/* `root` is the image that was asked for, whose group is searched after the global ones. */
bool find_definition(const char *name, const struct image *root, struct binding *binding);
bool bind_symbol(struct image *image, size_t index, const struct image *root, struct binding *binding,
                 struct refusal *refusal);
void *address_of_symbol(const struct image *image, const ElfW(Sym) *symbol);
uintptr_t call_resolver(uintptr_t resolver);

/* relocations.c */
bool relocate(struct image *image, const struct image *root, struct refusal *refusal);

/* libraries.c */
extern struct image *images;
extern unsigned long long image_changes;
void lock_loader(void);
void unlock_loader(void);
/* Maps a library, unless that has been done. Its name may be a path. */
struct image *find_library(const char *name, struct refusal *refusal);
void add_image(struct image *image);
void add_needed(struct image *image, struct image *library);
/* Maps and links all that it needs, and runs no code but ifuncs. */
bool link_image(struct image *image, struct refusal *refusal);
void run_constructors(struct image *image);
void run_destructors(const struct image *image);
void release_image(struct image *image);
struct image *image_at(uintptr_t address);

/* tls.c */
bool add_tls_module(struct image *image, struct refusal *refusal);
void *tls_address(const struct image *image, size_t offset);
uintptr_t program_tls_offset(const struct image *program);
void install_program_tls(const struct image *program);
void write_tls_descriptor(uintptr_t *descriptor, const struct image *image, size_t offset);

/* dl.c */
void *bionic_dlopen(const char *name, int flags);
void *bionic_dlsym(void *handle, const char *name);
char *bionic_dlerror(void);

/* start.c */
extern int start_count;
extern char **start_arguments;
_Noreturn void end_as_app(int status);

/* java.c */
extern bool (*java_fault_handler)(int signal, siginfo_t *fault, void *context);
_Noreturn void run_java(const char *jvm, const char *classes, const char *main_class, struct java_hooks *hooks);

/* The C library's parts. */
void start_properties(const char *path);
void start_streams(void);
void start_characters(void);
void set_own_stack(size_t size);
const char *path_as_seen(const char *path);
void note_missed(const char *path);
/* For a block that glibc has allocated, with whichever `malloc` it uses. */
void free_glibcs(void *block);

/* bionic's `mbstate_t` has four bytes. */
struct partial_character {
    unsigned char count, bytes[3];
};
size_t encode_utf8(char *bytes, uint32_t character);

/* `table` has glibc's flag for each of bionic's bits. */
static inline int translate_flags(int flags, const int *table, size_t count) {
    int own = 0;
    for (size_t bit = 0; bit < count; bit++) {
        if (flags >> bit & 1) own |= table[bit];
    }
    return own;
}

static inline uintptr_t align_up(uintptr_t value, size_t unit) {
    return (value + unit - 1) & ~(unit - 1);
}

static inline uintptr_t align_down(uintptr_t value, size_t unit) {
    return value & ~(unit - 1);
}

static inline const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static inline bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

/* For a function that gives -1 and sets `errno`. */
static inline int fail_with(int error) {
    errno = error;
    return -1;
}
