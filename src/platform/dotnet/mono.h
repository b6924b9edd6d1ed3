/* The parts of Mono's embedding interface that the watcher uses, and what the watcher's own files share. */
#pragma once
#include "watcher.h"

#define POOLS 6
#define TEXT_LENGTH 4096

/* It follows the report in its file. watched.rs reads it. */
struct runtime_report {
    uint64_t has_started;
    /* Of the core library's image, or 0 if it has none. */
    uint64_t image_version;
    /* Without the nursery. */
    uint64_t peak_heap;
    uint64_t ran_out_of_memory;
    struct pool {
        uint64_t used, limit, bytes_each;
    } pools[POOLS];
    /* A line about the first thing that needed the JIT. Then the managed stack, a frame a line. */
    char needed_jit[TEXT_LENGTH];
    /* The same for the first generic that reflection made, and that no compiler would have seen. */
    char unseen_generic[TEXT_LENGTH];
    /* The managed stack as Mono gave up with a pool full. */
    char at_abort[TEXT_LENGTH];
};

extern struct runtime_report *runtime;

/* Adds the managed stack to one of the report's texts. */
void add_stack(char *lines);
/* These do nothing unless the run is held to the rules of IL2CPP or NativeAOT. */
void read_rules(void);
void start_rules(void *profiler);
bool can_hold_rules(void);
bool may_make_code(uintptr_t caller);

/* The start of `MonoException`, and of `MonoReflectionMethod`. */
struct exception {
    void *header[2], *class_name, *message;
};
struct reflected_method {
    void *header[2], *method;
};

/* The end of `MonoProfilerCallContext`. */
struct context_end {
    void *interpreter_frame, *method, *result, ***arguments;
};

void *mono_profiler_create(void *profiler);
int mono_profiler_enable_call_context_introspection(void);
void mono_profiler_set_runtime_initialized_callback(void *handle, void (*callback)(void *));
void mono_profiler_set_gc_resize_callback(void *handle, void (*callback)(void *, uintptr_t));
void mono_profiler_set_exception_throw_callback(void *handle, void (*callback)(void *, struct exception *));
void mono_profiler_set_jit_begin_callback(void *handle, void (*callback)(void *, void *method));
void mono_profiler_set_call_instrumentation_filter_callback(void *handle, int (*callback)(void *, void *method));
void mono_profiler_set_method_enter_callback(void *handle, void (*callback)(void *, void *method, void *context));
void *mono_profiler_call_context_get_argument(void *context, uint32_t position);
void mono_profiler_call_context_free_buffer(void *buffer);

void mono_stack_walk_no_il(int (*visit)(void *method, int32_t, int32_t, int is_managed, void *), void *data);
void *mono_runtime_invoke(void *method, void *object, void **arguments, void **exception);
void *mono_exception_from_name_msg(void *image, const char *space, const char *name, const char *message);
void mono_raise_exception(void *exception);

void *mono_get_corlib(void);
void *mono_domain_get(void);
const char *mono_image_get_name(void *image);
void *mono_object_get_class(void *object);
void *mono_object_get_virtual_method(void *object, void *method);
void *mono_class_from_name(void *image, const char *space, const char *name);
void *mono_class_from_mono_type(void *type);
void *mono_class_get_type(void *type);
void *mono_class_get_image(void *type);
void *mono_class_get_nesting_type(void *type);
void *mono_class_get_method_from_name(void *type, const char *name, int parameters);
const char *mono_class_get_name(void *type);
const char *mono_class_get_namespace(void *type);
int mono_class_is_valuetype(void *type);
void *mono_type_get_object(void *domain, void *type);
void *mono_reflection_type_get_type(void *object);
void *mono_method_get_class(void *method);
const char *mono_method_get_name(void *method);
char *mono_method_full_name(void *method, int with_signature);
uintptr_t mono_array_length(void *array);
char *mono_array_addr_with_size(void *array, int size, uintptr_t index);
char *mono_string_to_utf8(void *text);
void mono_free(void *block);
