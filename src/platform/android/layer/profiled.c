/* The profiler's side of instrument.h. A profile gives no verdict and holds no limit, so it has little to do. */
#include "instrument.h"
#include "profiler.h"

#include <stdio.h>

/* What Android gives its main thread, and others. */
#define MAIN_STACK (8 << 20)
#define THREAD_STACK (1 << 20)

void note_obstacle(enum obstacle_kind kind, const char *subject, const char *file) {
    if (kind >= NOT_COVERED) fprintf(stderr, "the layer cannot go on with %s: %s\n", file, subject);
}

void note_libraries(void) {
    tell_of_libraries();
}

void filter_faults(bool (*filter)(int, siginfo_t *, void *)) {
    (void)filter;
}

void release_program(bool is_static) {
    if (is_static) tell_of_libraries();
}

void note_layer_ready(void) {}

void prepare_for_java(void) {}

void become_main_thread(size_t unused) {
    (void)unused;
}

size_t main_stack_size(void) {
    return MAIN_STACK;
}

size_t thread_stack_size(void) {
    return THREAD_STACK;
}
