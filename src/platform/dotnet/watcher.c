/* Watches Mono from inside, as a profiler: its pools of trampolines, its JIT and its collector.
 *
 * It takes the place of the native watcher's account and stacks. Mono stops threads at any instruction to collect, so
 * nothing here may hold a lock. */
#include "mono.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* The start of `MonoAotFileInfo`, which is the same in these versions of an image. */
#define OLDEST_IMAGE_VERSION 171
#define NEWEST_IMAGE_VERSION 172
struct image {
    uint32_t version, padding;
    void **table, *other_tables[37];
    uint32_t other_numbers[32], limits[POOLS], first_slots[POOLS], code_sizes[POOLS];
};

struct runtime_report *runtime;
static const struct image *core_image;

void start_heap(void) {
    lengthen_report(sizeof *report + sizeof *runtime);
    runtime = (struct runtime_report *)(report + 1);
}

void start_stacks(void) {
}

void start_system(char **environment) {
    (void)environment;
    read_rules();
}

/* A trampoline that is handed out gets its slots of the image's table filled, in order. */
void measure(void) {
    if (!core_image) return;
    runtime->image_version = core_image->version;
    if (core_image->version < OLDEST_IMAGE_VERSION || core_image->version > NEWEST_IMAGE_VERSION) return;
    for (int kind = 0; kind < POOLS; kind++) {
        const uint32_t slots_each = kind == 2 || kind == 5 ? 1 : 2, limit = core_image->limits[kind];
        void *const *slots = core_image->table + core_image->first_slots[kind];
        uint32_t filled = limit * slots_each;
        while (filled > 0 && !slots[filled - 1]) filled--;
        uint32_t bytes_each = core_image->code_sizes[kind] + slots_each * sizeof *slots;
        runtime->pools[kind] = (struct pool){(filled + slots_each - 1) / slots_each, limit, bytes_each};
    }
}

static int find_core_image(struct dl_phdr_info *object, size_t size, void *path) {
    (void)size;
    const char *name = strrchr(object->dlpi_name, '/');
    if (name && !strcmp(name, "/mscorlib.dll.so")) *(const char **)path = object->dlpi_name;
    return 0;
}

static void on_start(void *unused) {
    (void)unused;
    const char *path = NULL;
    dl_iterate_phdr(find_core_image, &path);
    void *library = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    core_image = library ? dlsym(library, "mono_aot_file_info") : NULL;
    if (!can_hold_rules()) runtime->has_started = false;
}

static void on_resize(void *unused, uintptr_t size) {
    (void)unused;
    raise_to(&runtime->peak_heap, size);
    plot(size);
}

static void add_line(char *lines, char *text) {
    size_t length = strlen(lines);
    snprintf(lines + length, TEXT_LENGTH - length, "%s\n", text);
    mono_free(text);
}

static int add_frame(void *method, int32_t native_offset, int32_t il_offset, int is_managed, void *lines) {
    (void)native_offset, (void)il_offset;
    if (is_managed) add_line(lines, mono_method_full_name(method, false));
    return strlen(lines) + 1 == TEXT_LENGTH;
}

void add_stack(char *lines) {
    mono_stack_walk_no_il(add_frame, lines);
}

/* Mono's own crash report has the stack too, but under qemu 7.2 for x86_64 it dies before it gets there. */
EXPORT void abort(void) {
    static bool has_aborted;
    bool is_full = false;
    if (core_image && !__atomic_exchange_n(&has_aborted, true, __ATOMIC_RELAXED)) {
        measure();
        for (int kind = 0; kind < POOLS; kind++) {
            const struct pool *pool = &runtime->pools[kind];
            /* The last two are empty without the interpreter. */
            is_full |= pool->used == pool->limit && (kind < 4 || pool->limit > 0);
        }
    }
    /* Any other abort may come from inside the collector, where no stack can be walked. */
    if (is_full && options.aot_only) add_stack(runtime->at_abort);
    REAL(abort)();
    __builtin_unreachable();
}

static bool is_first_need(void) {
    static bool has_needed;
    return options.aot_only && !__atomic_exchange_n(&has_needed, true, __ATOMIC_RELAXED);
}

/* An exception counts even if the program catches it. */
static void on_throw(void *unused, struct exception *exception) {
    (void)unused;
    const char *type = mono_class_get_name(mono_object_get_class(exception));
    bool is_of_memory = !strcmp(type, "OutOfMemoryException");
    if (is_of_memory && !exception->message) runtime->ran_out_of_memory = true;
    if ((!is_of_memory && strcmp(type, "ExecutionEngineException")) || !exception->message) return;
    char *message = mono_string_to_utf8(exception->message);
    /* A program may throw one with words of its own. */
    const char *runtime_words[] = {"Out of memory", "Insufficient memory", "Could not allocate"};
    for (int index = 0; index < 3 && is_of_memory; index++) {
        if (strstr(message, runtime_words[index])) runtime->ran_out_of_memory = true;
    }
    if (!strstr(message, "Attempting to JIT compile") || !is_first_need()) {
        mono_free(message);
        return;
    }
    message[strcspn(message, "\n")] = '\0';
    add_line(runtime->needed_jit, message);
    add_stack(runtime->needed_jit);
}

/* Mono calls it for `--profile=handheld`. */
EXPORT void mono_profiler_init_handheld(const char *description) {
    (void)description;
    void *handle = mono_profiler_create(NULL);
    mono_profiler_set_runtime_initialized_callback(handle, on_start);
    mono_profiler_set_gc_resize_callback(handle, on_resize);
    mono_profiler_set_exception_throw_callback(handle, on_throw);
    start_rules(handle);
    read_output_on_a_thread(pthread_create);
    runtime->has_started = true;
}

/* Without an executable page, no method can be compiled. */
static bool refuses(int protection, uintptr_t caller) {
    return (protection & PROT_EXEC) && !may_make_code(caller) && forbids(protection);
}

EXPORT void *mmap64(void *at, size_t length, int protection, int flags, int file, off64_t offset) {
    return refuses(protection, CALLER) ? MAP_FAILED : REAL(mmap64)(at, length, protection, flags, file, offset);
}

EXPORT void *mmap(void *at, size_t length, int protection, int flags, int file, off_t offset) {
    return refuses(protection, CALLER) ? MAP_FAILED : REAL(mmap64)(at, length, protection, flags, file, offset);
}

EXPORT int mprotect(void *start, size_t length, int protection) {
    return refuses(protection, CALLER) ? -1 : REAL(mprotect)(start, length, protection);
}
