/* Holds a run on Mono's JIT to the rules of IL2CPP or NativeAOT, by watching what the program's own code asks of the
 * class library. What the class library does for itself is left alone, as theirs gets by without a JIT. */
#include "mono.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_LENGTH 1024
#define ON_ENTRY 2
#define WITH_CONTEXT 4
#define SEARCHED_WORDS 256

enum kind { EMIT, LOADING, GENERIC_TYPE, GENERIC_METHOD };

/* The runtime's own functions are watched, as only there can the managed stack be walked and an exception be thrown. */
static const struct watched {
    enum kind kind;
    const char *space, *type, *function;
    /* A part of the name of each method through which a program asks for it. */
    const char *methods[2];
} WATCHED[] = {
    {EMIT, "System.Reflection.Emit", "DynamicMethod", "create_dynamic_method", {"CreateDelegate", "Invoke"}},
    {EMIT, "System.Reflection.Emit", "AssemblyBuilder", "basic_init", {"DefineDynamicAssembly"}},
    {LOADING, "System.Reflection", "Assembly", "LoadFrom", {"Load"}},
    {LOADING, "System.Reflection", "Assembly", "LoadFile_internal", {"Load"}},
    {LOADING, "System", "AppDomain", "LoadAssemblyRaw", {"Load"}},
    {GENERIC_TYPE, "System", "RuntimeType", "MakeGenericType", {"MakeGenericType"}},
    {GENERIC_METHOD, "System.Reflection", "RuntimeMethodInfo", "MakeGenericMethod_impl", {"MakeGenericMethod"}},
};
#define WATCHED_COUNT (sizeof WATCHED / sizeof *WATCHED)

struct name {
    char text[NAME_LENGTH];
    bool has_value_type;
};

/* The lines of `dotnet::compiled_ahead`, if there are rules to hold. */
static const char *compiled;
static size_t compiled_size;
static bool is_il2cpp;

void read_rules(void) {
    const char *name = getenv("HANDHELD_RUNTIME"), *path = getenv("HANDHELD_COMPILED");
    if (!name || !path) return;
    is_il2cpp = !strcmp(name, "il2cpp");

    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || fstat(file, &status)) abort();
    compiled_size = status.st_size;
    compiled = REAL(mmap64)(NULL, compiled_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (compiled == MAP_FAILED) abort();
    close(file);
}

/* The JIT stands in for the compiler, so it may. A native library still may not. */
bool may_make_code(uintptr_t caller) {
    Dl_info asking, mono;
    return compiled && dladdr((void *)caller, &asking) && dladdr(mono_free, &mono) && asking.dli_fbase == mono.dli_fbase;
}

static bool was_compiled(const char *kind, const char *name) {
    char line[NAME_LENGTH + 32];
    int length = snprintf(line, sizeof line, "\n%s %s\n", kind, name);
    return memmem(compiled, compiled_size, line, length);
}

static bool is_own(void *method) {
    return was_compiled("assembly", mono_image_get_name(mono_class_get_image(mono_method_get_class(method))));
}

static void append(struct name *name, const char *text) {
    size_t length = strlen(name->text);
    snprintf(name->text + length, NAME_LENGTH - length, "%s", text);
}

static void append_class(struct name *name, void *type) {
    void *outer = mono_class_get_nesting_type(type);
    if (outer) append_class(name, outer);
    else append(name, mono_class_get_namespace(type));
    if (outer || *mono_class_get_namespace(type)) append(name, ".");
    append(name, mono_class_get_name(type));
}

/* Takes a `System.Type`, and gives an array of them. */
static void *arguments_of(void *type) {
    void *declaring = mono_class_from_name(mono_get_corlib(), "System", "Type"), *exception = NULL;
    void *getter = mono_class_get_method_from_name(declaring, "GetGenericArguments", 0);
    return mono_runtime_invoke(mono_object_get_virtual_method(type, getter), type, NULL, &exception);
}

static bool is_runtime_type(void *type) {
    return type && !strcmp(mono_class_get_name(mono_object_get_class(type)), "RuntimeType");
}

static void append_arguments(struct name *name, void *types) {
    uintptr_t count = types ? mono_array_length(types) : 0;
    for (uintptr_t index = 0; index < count; index++) {
        void *type = *(void **)mono_array_addr_with_size(types, sizeof(void *), index);
        void *found = is_runtime_type(type) ? mono_class_from_mono_type(mono_reflection_type_get_type(type)) : NULL;
        append(name, index ? "," : "<");
        if (found && mono_class_is_valuetype(found)) {
            name->has_value_type = true;
            append_class(name, found);
            append_arguments(name, arguments_of(type));
        } else {
            append(name, "_");
        }
    }
    if (count) append(name, ">");
}

static void *take_object(void *buffer) {
    void *object = buffer ? *(void **)buffer : NULL;
    mono_profiler_call_context_free_buffer(buffer);
    return object;
}

/* Mono 6.12 fills in a context on the caller's stack, after a list of the arguments' addresses, and then passes none. */
static const struct context_end *find_context(const void *method, void **start) {
    for (void **word = start; word < start + SEARCHED_WORDS; word++) {
        const struct context_end *end = (void *)word;
        bool has_list = (void **)end->arguments >= start && (void **)end->arguments < word;
        if (end->method == method && !end->interpreter_frame && !end->result && has_list) return end;
    }
    return NULL;
}

/* Both of the watched functions take what is generic, and an array of types. Mono's frames start at `stack`. */
static bool read_arguments(const void *method, void *context, void **stack, void *arguments[2]) {
    const struct context_end *found = context ? NULL : find_context(method, stack);
    if (!context && !found) return false;
    for (int index = 0; index < 2; index++) {
        if (found) arguments[index] = *found->arguments[index];
        else arguments[index] = take_object(mono_profiler_call_context_get_argument(context, index));
    }
    return true;
}

/* The instance that `MakeGenericType` or `MakeGenericMethod` is asked for, as generics.rs would write it. */
static void name_instance(struct name *name, enum kind kind, void *open, void *types) {
    if (kind == GENERIC_TYPE) {
        append_class(name, mono_class_from_mono_type(mono_reflection_type_get_type(open)));
    } else {
        void *method = ((struct reflected_method *)open)->method, *owner = mono_method_get_class(method);
        append_class(name, owner);
        append_arguments(name, arguments_of(mono_type_get_object(mono_domain_get(), mono_class_get_type(owner))));
        append(name, "::");
        append(name, mono_method_get_name(method));
    }
    append_arguments(name, types);
}

static bool is_wrapper(void *method, const char *kind) {
    char *name = mono_method_full_name(method, false);
    bool found = strstr(name, kind);
    mono_free(name);
    return found;
}

static bool is_of_core_library(void *method) {
    return mono_class_get_image(mono_method_get_class(method)) == mono_get_corlib();
}

static const struct watched *find_watched(void *method) {
    const char *type = mono_class_get_name(mono_method_get_class(method)), *name = mono_method_get_name(method);
    for (const struct watched *each = WATCHED; each < WATCHED + WATCHED_COUNT; each++) {
        if (!strcmp(name, each->function) && !strcmp(type, each->type) && is_of_core_library(method)) return each;
    }
    return NULL;
}

/* Another version of Mono may have other names for them. */
bool can_hold_rules(void) {
    for (const struct watched *each = WATCHED; compiled && each < WATCHED + WATCHED_COUNT; each++) {
        void *type = mono_class_from_name(mono_get_corlib(), each->space, each->type);
        if (!type || !mono_class_get_method_from_name(type, each->function, -1)) return false;
    }
    return true;
}

static int choose_watched(void *unused, void *method) {
    (void)unused;
    return find_watched(method) && is_wrapper(method, "(wrapper managed-to-native)") ? ON_ENTRY | WITH_CONTEXT : 0;
}

/* The innermost method outside the core library, and the one that it called. */
struct call {
    void *caller, *called;
};

static int find_call(void *method, int32_t native_offset, int32_t il_offset, int is_managed, void *data) {
    (void)native_offset, (void)il_offset;
    struct call *call = data;
    if (!is_managed) return false;
    if (is_of_core_library(method)) call->called = method;
    else call->caller = method;
    return call->caller != NULL;
}

static bool is_asked_by_program(const struct watched *watched) {
    struct call call = {0};
    mono_stack_walk_no_il(find_call, &call);
    if (!call.caller || !call.called || !is_own(call.caller)) return false;
    const char *name = mono_method_get_name(call.called);
    return strstr(name, watched->methods[0]) || (watched->methods[1] && strstr(name, watched->methods[1]));
}

/* Only the first is kept. */
static void note_need(char *lines, const char *kind, const char *subject) {
    char empty = '\0';
    if (!__atomic_compare_exchange_n(lines, &empty, *kind, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return;
    snprintf(lines, TEXT_LENGTH, "%s %s\n", kind, subject);
    add_stack(lines);
}

static void throw_to_program(const char *type, const char *message) {
    mono_raise_exception(mono_exception_from_name_msg(mono_get_corlib(), "System", type, message));
}

static void on_entry(void *unused, void *method, void *context) {
    (void)unused;
    const struct watched *watched = find_watched(method);
    if (!watched || !is_asked_by_program(watched)) return;

    enum kind kind = watched->kind;
    if (kind == EMIT || kind == LOADING) {
        note_need(runtime->needed_jit, kind == EMIT ? "emit" : "loading", mono_method_get_name(method));
        throw_to_program("PlatformNotSupportedException", "This runtime runs only code that was compiled ahead of time.");
    }

    void *arguments[2];
    if (!read_arguments(method, context, __builtin_dwarf_cfa(), arguments)) {
        note_need(runtime->unseen_generic, "unread", "generic");
        return;
    }

    struct name name = {0};
    name_instance(&name, kind, arguments[0], arguments[1]);
    if (!name.has_value_type || was_compiled("generic", name.text)) return;
    note_need(runtime->unseen_generic, "generic", name.text);
    if (!is_il2cpp) throw_to_program("NotSupportedException", "No code was compiled ahead of time for this generic.");
}

/* A wrapper has the class and the name of the method that it calls. */
static void on_compile(void *unused, void *method) {
    (void)unused;
    if (!is_own(method) || !is_wrapper(method, "(wrapper native-to-managed)")) return;

    struct name name = {0};
    append_class(&name, mono_method_get_class(method));
    append(&name, ".");
    append(&name, mono_method_get_name(method));
    if (!was_compiled("callback", name.text)) note_need(runtime->needed_jit, "callback", name.text);
}

void start_rules(void *profiler) {
    if (!compiled) return;
    mono_profiler_enable_call_context_introspection();
    mono_profiler_set_call_instrumentation_filter_callback(profiler, choose_watched);
    mono_profiler_set_method_enter_callback(profiler, on_entry);
    if (is_il2cpp) mono_profiler_set_jit_begin_callback(profiler, on_compile);
}
