/* What the layer asks of the watcher or the profiler that it is linked with. See watched.c and profiled.c. */
#pragma once
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

/* A later one outranks an earlier one. observation.rs has the same list. */
enum obstacle_kind {
    /* The run goes on after these. */
    MISSED_PATH = 1,
    WITHOUT_LIBC,
    SKIPPED_LIBRARY,
    /* These are limits of the layer. */
    NOT_COVERED,
    NO_LIBRARY,
    UNFIT,
    /* The phone's loader would refuse these too. */
    NO_SYMBOL,
    TOO_NEW,
    REFUSED,
};

/* `file` is the library that met it. */
void note_obstacle(enum obstacle_kind kind, const char *subject, const char *file);
/* Comes between mapping libraries and running their constructors. */
void note_libraries(void);
/* `filter` sees each fault first, and says whether it has dealt with it. */
void filter_faults(bool (*filter)(int signal, siginfo_t *fault, void *context));
/* For a program that makes its own system calls. One that is static moves the thread pointer too. */
void release_program(bool is_static);
/* The layer has set itself up. What it allocated for that is no leak of the program's. */
void note_layer_ready(void);
void prepare_for_java(void);
/* This thread's stack is from now on the main one, but for the `unused` bytes at its top. */
void become_main_thread(size_t unused);
size_t main_stack_size(void);
size_t thread_stack_size(void);
