/* libdl, and the lists of code through which unwinders find the layer's images. */
#include "layer.h"

#ifdef __arm__
/* bionic's numbers for 32-bit code are its own. A driver gives glibc's. */
#define BIONIC_GLOBAL 2
#define IS_DEFAULT(handle) ((handle) == (void *)-1 || !(handle))
#define BIONIC_NEXT ((void *)-2)
#else
#define BIONIC_GLOBAL RTLD_GLOBAL
#define IS_DEFAULT(handle) (!(handle))
#define BIONIC_NEXT RTLD_NEXT
#endif

/* The handle that `dlopen(NULL)` gives. */
static struct image whole_process = {.is_permanent = true};
static PER_THREAD bool has_dl_error;
static PER_THREAD char *dl_error;

__attribute__((format(printf, 1, 2))) static void *fail_with_text(const char *format, ...) {
    enum { LONGEST = 512 };
    if (!dl_error) dl_error = own_memory(LONGEST);
    va_list values;
    va_start(values, format);
    vsnprintf(dl_error, LONGEST, format, values);
    va_end(values);
    has_dl_error = true;
    return NULL;
}

char *bionic_dlerror(void) {
    char *text = has_dl_error ? dl_error : NULL;
    has_dl_error = false;
    return text;
}

static void *refuse_to_open(const struct refusal *refusal) {
    const char *subject = refusal->subject, *file = refusal->file;
    if (refusal->kind == REFUSED) return fail_with_text("dlopen failed: \"%s\" %s", file, subject);
    if (refusal->kind == NO_SYMBOL || refusal->kind == TOO_NEW) {
        return fail_with_text("dlopen failed: cannot locate symbol \"%s\" referenced by \"%s\"", subject, file);
    }
    if (refusal->kind == NO_LIBRARY && !*file) return fail_with_text("dlopen failed: library \"%s\" not found", subject);
    halt(refusal->kind, subject, file);
}

void *bionic_dlopen(const char *name, int flags) {
    if (!name) return &whole_process;
    const struct image *caller = image_at(CALLER);
    struct refusal refusal;
    lock_loader();
    struct image *image = find_library(name, &refusal);
    if (flags & RTLD_NOLOAD && !(image && (image->is_started || image->is_systems))) {
        image = fail_with_text("dlopen failed: library \"%s\" has not been loaded", name);
    } else if (image && link_image(image, &refusal)) {
        image->is_global |= flags & (caller && caller->is_driver ? RTLD_GLOBAL : BIONIC_GLOBAL);
        image->is_permanent |= flags & RTLD_NODELETE;
        run_constructors(image);
    } else {
        if (starts_with(name, "/")) note_missed(name);
        image = refuse_to_open(&refusal);
    }
    unlock_loader();
    return image;
}

void *bionic_android_dlopen_ext(const char *name, int flags, const uint64_t *options) {
    if (options && *options) not_covered("android_dlopen_ext with options", CALLER);
    return bionic_dlopen(name, flags);
}

int bionic_dlclose(void *handle) {
    if (!handle) return fail_with_text("dlclose failed: invalid handle"), -1;
    lock_loader();
    release_image(handle);
    unlock_loader();
    return 0;
}

static void *find_in_system(const char *name) {
    const struct name *known = find_name(name);
    return known && known->level <= api_level ? address_of_name(known) : NULL;
}

static void *find_in_group(const struct image *root, const char *name) {
    bool has_system = false;
    for (size_t index = 0; index < root->group_count; index++) {
        const ElfW(Sym) *symbol = exported_symbol(root->group[index], name);
        if (symbol) return address_of_symbol(root->group[index], symbol);
        has_system |= root->group[index]->is_systems;
    }
    if (root->is_systems && !is_listed_whole(root->name) && !find_name(name)) return trap_for(name);
    return has_system ? find_in_system(name) : NULL;
}

void *bionic_dlsym(void *handle, const char *name) {
    const struct image *caller = image_at(CALLER);
    struct binding binding;
    void *address;
    lock_loader();
    if (handle == BIONIC_NEXT) {
        address = find_in_system(name);
    } else if (!IS_DEFAULT(handle) && handle != &whole_process) {
        address = find_in_group(handle, name);
    } else if (find_definition(name, caller, &binding)) {
        address = address_of_symbol(binding.image, binding.symbol);
    } else {
        /* A library that was loaded for another has no group of its own. */
        const ElfW(Sym) *own = caller ? exported_symbol(caller, name) : NULL;
        address = own ? address_of_symbol(caller, own) : find_in_system(name);
    }
    unlock_loader();
    return address ? address : fail_with_text("undefined symbol: %s", name);
}

int bionic_dladdr(const void *address, Dl_info *info) {
    const struct image *image = image_at((uintptr_t)address);
    if (!image) return dladdr(address, info);
    *info = (Dl_info){.dli_fname = image->path, .dli_fbase = (void *)image->start};
    for (size_t index = symbol_count(image); index-- > 0;) {
        const ElfW(Sym) *symbol = &image->symbols[index];
        uintptr_t start = image->bias + symbol->st_value;
        bool is_in_memory = symbol->st_shndx != SHN_UNDEF && ELF32_ST_TYPE(symbol->st_info) != STT_TLS;
        if (is_in_memory && (uintptr_t)address - start < symbol->st_size) {
            info->dli_sname = image->strings + symbol->st_name;
            info->dli_saddr = (void *)start;
        }
    }
    return 1;
}

struct visitor {
    int (*visit)(struct dl_phdr_info *, size_t, void *);
    void *data;
};

/* All that glibc has loaded is the system's, and the watcher knows that by the path. So host.c and a JVM get one of ours. */
static int visit_glibcs(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    const struct visitor *visitor = data;
    struct dl_phdr_info shown = *object;
    if (!starts_with(object->dlpi_name, "/lib") && !starts_with(object->dlpi_name, "/usr/lib")) {
        shown.dlpi_name = "/lib/_watcher.so";
    }
    shown.dlpi_adds = shown.dlpi_subs = image_changes;
    return visitor->visit(&shown, sizeof shown, visitor->data);
}

int bionic_dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *data) {
    for (const struct image *image = images; image; image = image->next) {
        if (!__atomic_load_n(&image->is_linked, __ATOMIC_ACQUIRE) || image->is_gone) continue;
        struct dl_phdr_info object = {
            .dlpi_addr = image->bias,
            .dlpi_name = image->path,
            .dlpi_phdr = image->segments,
            .dlpi_phnum = image->segment_count,
            .dlpi_adds = image_changes,
            .dlpi_subs = image_changes,
        };
        int result = visit(&object, sizeof object, data);
        if (result) return result;
    }
    return REAL(dl_iterate_phdr)(visit_glibcs, &(struct visitor){visit, data});
}

/* The watcher, and the unwinder that is linked with it, call the next functions by these names. They are hidden from
 * glibc's own unwinder, which must stop at Android's code as `pthread_exit` does there. */
__asm__(".hidden dl_iterate_phdr");
int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *data) {
    return bionic_dl_iterate_phdr(visit, data);
}

#ifdef __arm__
uintptr_t __gnu_Unwind_Find_exidx(uintptr_t address, int *count) {
    const struct image *image = image_at(address);
    if (!image) return REAL(__gnu_Unwind_Find_exidx)(address, count);
    const ElfW(Phdr) *table = find_segment(image, PT_ARM_EXIDX);
    *count = table ? table->p_memsz / 8 : 0;
    return table ? image->bias + table->p_vaddr : 0;
}

uintptr_t bionic_dl_unwind_find_exidx(uintptr_t address, int *count) {
    return __gnu_Unwind_Find_exidx(address, count);
}
#endif

__asm__(".hidden _dl_find_object");
int _dl_find_object(void *address, struct dl_find_object *found) {
    const struct image *image = image_at((uintptr_t)address);
    if (!image) return REAL(_dl_find_object)(address, found);
    const ElfW(Phdr) *table = find_segment(image, DLFO_EH_SEGMENT_TYPE);
    *found = (struct dl_find_object){
        .dlfo_map_start = (void *)image->start,
        .dlfo_map_end = (void *)image->end,
        .dlfo_eh_frame = table ? (void *)(image->bias + table->p_vaddr) : NULL,
    };
#if DLFO_STRUCT_HAS_EH_COUNT
    found->dlfo_eh_count = table ? table->p_memsz / 8 : 0;
#endif
    return 0;
}

int bionic__dl_find_object(void *address, struct dl_find_object *found) {
    return _dl_find_object(address, found);
}
