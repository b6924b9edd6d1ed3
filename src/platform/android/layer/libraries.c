/* The list of images: finding a library, linking it with those that it needs, and its start and end. */
#include "layer.h"

#include <limits.h>

void *__libc_realloc(void *block, size_t size);

/* An image is never freed or unmapped, so an unwinder or a signal's handler can walk the list without the lock. */
struct image *images;
unsigned long long image_changes;
static pthread_mutex_t loader_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void lock_loader(void) {
    pthread_mutex_lock(&loader_lock);
}

void unlock_loader(void) {
    /* In a child, the lock's owner has another id. */
    if (pthread_mutex_unlock(&loader_lock)) loader_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

void add_image(struct image *image) {
    struct image **link = &images;
    while (*link) link = &(*link)->next;
    __atomic_store_n(link, image, __ATOMIC_RELEASE);
}

struct image *image_at(uintptr_t address) {
    for (struct image *image = images; image; image = image->next) {
        if (address >= image->start && address < image->end) return image;
    }
    return NULL;
}

static bool is_called(const struct image *image, const char *name) {
    uintptr_t soname = dynamic_value(image, DT_SONAME);
    if (strchr(name, '/')) return !strcmp(image->path, name);
    return !strcmp(image->name, name) || (soname && !strcmp(image->strings + soname, name));
}

/* A program is started as from a shell, with its working folder and LD_LIBRARY_PATH to look in too. */
static const char *path_of_library(const char *name) {
    const char *own = own_text("%s/lib/%s", app_folder, name), *more = getenv("LD_LIBRARY_PATH");
    if (!program_path || access(own, F_OK) == 0 || is_system_library(name)) return own;
    char *folders = own_text(".:%s", more ? more : ""), resolved[PATH_MAX];
    for (const char *folder; (folder = strsep(&folders, ":"));) {
        if (*folder && realpath(own_text("%s/%s", folder, name), resolved)) return own_text("%s", resolved);
    }
    return own;
}

struct image *find_library(const char *name, struct refusal *refusal) {
    char resolved[PATH_MAX];
    if (starts_with(name, "/system/") || starts_with(name, "/apex/")) name = file_name(name);
    if (strchr(name, '/') && realpath(name, resolved)) name = resolved;
    for (struct image *image = images; image; image = image->next) {
        if (!image->is_gone && !image->is_driver && is_called(image, name)) return image;
    }

    struct image *image = map_image(strchr(name, '/') ? name : path_of_library(name), refusal);
    if (!image && refusal->kind == NO_LIBRARY && is_system_library(name)) {
        image = own_memory(sizeof *image);
        image->path = image->name = own_text("%s", name);
        image->is_systems = image->is_permanent = true;
    }
    if (image) add_image(image);
    return image;
}

static void append_once(struct image ***list, size_t *count, struct image *image) {
    for (size_t index = 0; index < *count; index++) {
        if ((*list)[index] == image) return;
    }
    struct image **longer = __libc_realloc(*list, (*count + 1) * sizeof *longer);
    if (!longer) halt(UNFIT, "this machine has no memory left for the layer", "");
    longer[(*count)++] = image;
    *list = longer;
}

void add_needed(struct image *image, struct image *library) {
    append_once(&image->needed, &image->needed_count, library);
}

static bool find_needed(struct image *image, struct refusal *refusal) {
    for (const ElfW(Dyn) *entry = image->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != DT_NEEDED || image->is_driver) continue;
        struct image *library = find_library(file_name(image->strings + entry->d_un.d_val), refusal);
        if (!library) {
            if (refusal->kind == NO_LIBRARY) refusal->file = image->name;
            return false;
        }
        add_needed(image, library);
    }
    return true;
}

static bool find_group(struct image *root, struct refusal *refusal) {
    struct image **group = NULL;
    size_t count = 0;
    append_once(&group, &count, root);
    for (size_t index = 0; index < count; index++) {
        struct image *member = group[index];
        if (!member->is_linked && !find_needed(member, refusal)) return false;
        for (size_t each = 0; each < member->needed_count; each++) append_once(&group, &count, member->needed[each]);
    }
    root->group = group;
    root->group_count = count;
    return true;
}

bool link_image(struct image *root, struct refusal *refusal) {
    if (!root->group && !find_group(root, refusal)) return false;
    for (size_t index = 0; index < root->group_count; index++) {
        if (!add_tls_module(root->group[index], refusal)) return false;
    }
    /* From the last, so that the resolver of a library's ifunc can run by the time that it is wanted. */
    for (size_t index = root->group_count; index-- > 0;) {
        struct image *image = root->group[index];
        if (image->is_linked || image->is_systems) continue;
        if (!relocate(image, root, refusal)) {
            /* It is half written, so the next attempt maps it again, and all that would have needed it. */
            for (size_t each = 0; each <= index; each++) {
                root->group[each]->is_gone = !root->group[each]->is_linked && !root->group[each]->is_systems;
            }
            return false;
        }
        __atomic_store_n(&image->is_linked, true, __ATOMIC_RELEASE);
        image_changes++;
    }
    note_libraries();
    return true;
}

/* Old start-up files put 0 and -1 at the ends of their arrays. */
static void call_function(uintptr_t function) {
    if (function != 0 && function != UINTPTR_MAX) {
        ((void (*)(int, char **, char **))function)(start_count, start_arguments, environ);
    }
}

static void call_array(const struct image *image, long address_tag, long size_tag, bool is_reversed) {
    const uintptr_t *functions = (const uintptr_t *)(image->bias + dynamic_value(image, address_tag));
    size_t count = dynamic_value(image, size_tag) / sizeof *functions;
    for (size_t index = 0; index < count; index++) call_function(functions[is_reversed ? count - 1 - index : index]);
}

void run_constructors(struct image *image) {
    image->references++;
    if (image->is_started) return;
    image->is_started = true;
    if (image->is_program) call_array(image, DT_PREINIT_ARRAY, DT_PREINIT_ARRAYSZ, false);
    for (size_t index = 0; index < image->needed_count; index++) run_constructors(image->needed[index]);
    if (dynamic_value(image, DT_INIT)) call_function(image->bias + dynamic_value(image, DT_INIT));
    call_array(image, DT_INIT_ARRAY, DT_INIT_ARRAYSZ, false);
}

void run_destructors(const struct image *image) {
    call_array(image, DT_FINI_ARRAY, DT_FINI_ARRAYSZ, true);
    if (dynamic_value(image, DT_FINI)) call_function(image->bias + dynamic_value(image, DT_FINI));
}

void release_image(struct image *image) {
    if (image->is_permanent || image->is_global || image->is_gone || --image->references > 0) return;
    run_destructors(image);
    image->is_gone = true;
    image_changes++;
    for (size_t index = 0; index < image->needed_count; index++) release_image(image->needed[index]);
}
