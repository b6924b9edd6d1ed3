/* Starts what a run is of: a program, a driver, or each library by itself.
 *
 * Usage: HOST APP PROPERTIES app ARGUMENT...
 *        HOST APP PROPERTIES driver FILE ARGUMENT...
 *        HOST APP PROPERTIES java JVM CLASSES MAIN ARGUMENT...
 * APP is the folder that app.rs has filled. Each line of its file `contents` is a word, a space, and a name or a text. */
#include "layer.h"

#include <limits.h>
#include <sys/auxv.h>

int api_level;
const char *app_folder, *program_path;
void *own_library;
int start_count;
char **start_arguments;

static char *contents;
static struct image *main_image;
static const ElfW(auxv_t) *own_vector;

/* Gives the rest of each line that starts with `word`, in turn. `*at` is NULL at first. */
static const char *next_content(const char *word, const char **at) {
    for (const char *line = *at ? *at : contents; *line; line = *at) {
        const char *end = strchrnul(line, '\n');
        *at = *end ? end + 1 : end;
        if (starts_with(line, word)) return own_text("%.*s", (int)(end - line - strlen(word)), line + strlen(word));
    }
    return NULL;
}

static struct image *map_or_halt(const char *path) {
    struct refusal refusal;
    struct image *image = map_image(path, &refusal);
    if (!image) halt(refusal.kind, refusal.subject, refusal.file);
    image->is_permanent = true;
    add_image(image);
    return image;
}

static void link_or_halt(struct image *image) {
    struct refusal refusal;
    if (!link_image(image, &refusal)) halt(refusal.kind, refusal.subject, refusal.file);
}

static void finish_main_image(void) {
    run_destructors(main_image);
}

/* Android ends an app without its destructors, which is why many are not safe to run. */
void end_as_app(int status) {
    fflush(NULL);
    _exit(status);
}

_Noreturn static void load_each_library(void) {
    for (const char *at = NULL, *name; (name = next_content("library ", &at));) {
        struct refusal refusal;
        lock_loader();
        struct image *image = find_library(name, &refusal);
        if (image && link_image(image, &refusal)) run_constructors(image);
        else if (refusal.kind == NO_LIBRARY) note_obstacle(SKIPPED_LIBRARY, refusal.subject, refusal.file);
        else halt(refusal.kind, refusal.subject, refusal.file);
        unlock_loader();
    }
    end_as_app(0);
}

/* No linker saw the driver together with the libraries, so it needs the first that has each of its imports. */
static void find_drivers_libraries(struct image *driver) {
    for (size_t index = symbol_count(driver); index-- > 1;) {
        const ElfW(Sym) *symbol = &driver->symbols[index];
        if (symbol->st_shndx != SHN_UNDEF || ELF32_ST_BIND(symbol->st_info) != STB_GLOBAL) continue;
        if (wanted_library(driver, index)) continue;
        for (const char *at = NULL, *name; (name = next_content("library ", &at));) {
            struct refusal refusal;
            struct image *library = find_library(name, &refusal);
            if (library && exported_symbol(library, driver->strings + symbol->st_name)) {
                add_needed(driver, library);
                break;
            }
        }
    }
}

_Noreturn static void run_driver(const char *path) {
    main_image = map_or_halt(path);
    main_image->is_driver = true;
    find_drivers_libraries(main_image);
    link_or_halt(main_image);
    const ElfW(Sym) *symbol = exported_symbol(main_image, "main");
    if (!symbol) halt(NO_SYMBOL, "main", "");
    run_constructors(main_image);
    atexit(finish_main_image);
    int (*main)(int, char **, char **) = address_of_symbol(main_image, symbol);
    exit(main(start_count, start_arguments, environ));
}

static uintptr_t value_for_program(unsigned long type, uintptr_t value) {
    switch (type) {
    case AT_PHDR: return (uintptr_t)main_image->segments;
    case AT_PHNUM: return main_image->segment_count;
    case AT_ENTRY: return main_image->entry;
    case AT_EXECFN: return (uintptr_t)main_image->path;
    /* Its own calls to the kernel get this machine's pages. */
    case AT_PAGESZ: return main_image->uses_libc ? value : HOST_PAGE;
    case AT_BASE: return main_image->is_static ? 0 : value;
    default: return value;
    }
}

unsigned long bionic_getauxval(unsigned long type) {
    return program_path ? value_for_program(type, getauxval(type)) : getauxval(type);
}

/* Lays the arguments, the environment and the auxiliary vector out as the kernel does, and jumps to the program. */
_Noreturn static void enter_program(void) {
    size_t variables = 0, entries = 1;
    while (environ[variables]) variables++;
    while (own_vector[entries - 1].a_type != AT_NULL) entries++;
    uintptr_t *stack = __builtin_alloca_with_align((start_count + variables + 3 + 2 * entries) * sizeof *stack, 128);

    uintptr_t *word = stack;
    *word++ = start_count;
    word = mempcpy(word, start_arguments, (start_count + 1) * sizeof *word);
    word = mempcpy(word, environ, (variables + 1) * sizeof *word);
    for (size_t index = 0; index < entries; index++) {
        *word++ = own_vector[index].a_type;
        *word++ = value_for_program(own_vector[index].a_type, own_vector[index].a_un.a_val);
    }
    /* The first register would hold a function for `atexit`. */
#ifdef __arm__
    __asm__ volatile("mov sp, %0; mov r0, #0; mov lr, r0; bx %1" ::"r"(stack), "r"(main_image->entry) : "r0", "lr", "memory");
#else
    __asm__ volatile("mov sp, %0; mov x0, #0; mov x30, x0; br %1" ::"r"(stack), "r"(main_image->entry) : "x0", "x30", "memory");
#endif
    __builtin_unreachable();
}

_Noreturn static void run_program(const char *path) {
    main_image = map_or_halt(path);
    main_image->is_program = main_image->is_global = true;
    main_image->is_static = !find_segment(main_image, PT_INTERP);
    program_path = main_image->path;
    if (!main_image->is_static) {
        link_or_halt(main_image);
        install_program_tls(main_image);
        for (size_t index = 0; index < main_image->group_count; index++) {
            main_image->group[index]->is_global = true;
            main_image->uses_libc |= main_image->group[index]->uses_libc;
        }
    }
    if (!main_image->uses_libc) {
        note_obstacle(WITHOUT_LIBC, "", main_image->name);
        release_program(main_image->is_static);
    }
    if (!main_image->is_static) run_constructors(main_image);
    enter_program();
}

_Noreturn void bionic___libc_init(uintptr_t *stack, void *unused, int (*main)(int, char **, char **)) {
    (void)unused;
    atexit(finish_main_image);
    exit(main(stack[0], (char **)(stack + 1), environ));
}

static void start_libc(char **arguments) {
    char **end = environ;
    while (*end) end++;
    own_vector = (const ElfW(auxv_t) *)(end + 1);

    char folder[PATH_MAX];
    app_folder = own_text("%s", realpath(arguments[1], folder) ? folder : arguments[1]);
    contents = read_own_file(own_text("%s/contents", app_folder));
    start_traps();
    start_properties(arguments[2]);
    start_streams();
    start_characters();
    set_own_stack(main_stack_size());
}

/* The program's own name takes the place of the last word that was meant for the layer. */
static void keep_arguments(int count, char **arguments, int last_own, const char *name) {
    start_count = count - last_own;
    start_arguments = arguments + last_own;
    program_invocation_name = start_arguments[0] = (char *)name;
    program_invocation_short_name = (char *)file_name(name);
}

EXPORT int start_layer(int count, char **arguments, void *layer, struct java_hooks *hooks) {
    own_library = layer;
    start_libc(arguments);
    note_layer_ready();
    const char *mode = arguments[3], *unfit = next_content("unfit ", &(const char *){NULL});
    if (unfit) halt(UNFIT, unfit, "");

    if (!strcmp(mode, "java")) {
        const char *main_class = arguments[6];
        keep_arguments(count, arguments, 6, main_class);
        run_java(arguments[4], arguments[5], main_class, hooks);
    }
    if (!strcmp(mode, "driver")) {
        keep_arguments(count, arguments, 4, arguments[4]);
        run_driver(arguments[4]);
    }
    const char *program = next_content("program ", &(const char *){NULL});
    keep_arguments(count, arguments, 3, program ? own_text("%s/lib/%s", app_folder, program) : "app");
    if (program) run_program(start_arguments[0]);
    load_each_library();
}
