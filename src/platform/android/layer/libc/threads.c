/* Threads, their attributes and their keys. A `pthread_t` is glibc's own. */
#include "layer.h"

#include <limits.h>
#include <sched.h>

#define LEAST_STACK (sizeof(void *) == 8 ? 16 << 10 : 8 << 10)
/* glibc's functions take more stack than bionic's, so a size that the program chose gets this much more. */
#define GLIBCS_SHARE (16 << 10)
/* What glibc takes from the top of a stack: thread-local data, host.c's among it, and the thread's record. */
#define GLIBCS_RECORDS (RESERVED_TLS + (48 << 10))
#define MOST_KEYS 128

enum { DETACHED = 1, INHERITS_SCHEDULING = 4 };

struct thread_attributes {
    uint32_t flags;
    void *stack_base;
    /* 0 stands for the device's. */
    size_t stack_size;
    size_t guard_size;
    int32_t policy, priority;
};

struct launch {
    void *(*function)(void *);
    void *argument;
    size_t chosen_size;
    bool has_own_memory;
};

struct cleanup {
    struct cleanup *previous;
    void (*function)(void *);
    void *argument;
};

/* The stack that the device would give this thread. The real one is larger, so that an overflow can be measured. */
static PER_THREAD uintptr_t stack_top;
static PER_THREAD size_t stack_size;
static PER_THREAD struct cleanup *cleanups;
static int key_count;

__attribute__((noinline)) void set_own_stack(size_t size) {
    stack_top = align_up((uintptr_t)__builtin_frame_address(0) + HOST_PAGE, HOST_PAGE);
    stack_size = align_down(size, HOST_PAGE);
}

int bionic_pthread_attr_init(struct thread_attributes *attributes) {
    *attributes = (struct thread_attributes){.guard_size = getpagesize()};
    return 0;
}

static int set_flag(struct thread_attributes *attributes, uint32_t flag, int value) {
    if (value != 0 && value != 1) return EINVAL;
    attributes->flags = (attributes->flags & ~flag) | (value ? flag : 0);
    return 0;
}

int bionic_pthread_attr_setdetachstate(struct thread_attributes *attributes, int state) {
    return set_flag(attributes, DETACHED, state);
}

int bionic_pthread_attr_setinheritsched(struct thread_attributes *attributes, int inherits) {
    return set_flag(attributes, INHERITS_SCHEDULING, inherits);
}

int bionic_pthread_attr_setstacksize(struct thread_attributes *attributes, size_t size) {
    if (size < LEAST_STACK) return EINVAL;
    attributes->stack_size = size;
    return 0;
}

int bionic_pthread_attr_setstack(struct thread_attributes *attributes, void *base, size_t size) {
    if (size < LEAST_STACK || size % getpagesize() || (uintptr_t)base % getpagesize()) return EINVAL;
    attributes->stack_base = base;
    attributes->stack_size = size;
    return 0;
}

int bionic_pthread_attr_getstack(const struct thread_attributes *attributes, void **base, size_t *size) {
    *base = attributes->stack_base;
    *size = attributes->stack_size ? attributes->stack_size : thread_stack_size();
    return 0;
}

int bionic_pthread_attr_getstacksize(const struct thread_attributes *attributes, size_t *size) {
    return bionic_pthread_attr_getstack(attributes, &(void *){NULL}, size);
}

#define SETTER(name, type, field, value)                                              \
    int bionic_pthread_attr_set##name(struct thread_attributes *attributes, type given) { \
        attributes->field = value;                                                    \
        return 0;                                                                     \
    }
#define GETTER(name, type, value)                                                             \
    int bionic_pthread_attr_get##name(const struct thread_attributes *attributes, type *result) { \
        *result = value;                                                                      \
        return 0;                                                                             \
    }
SETTER(guardsize, size_t, guard_size, given)
SETTER(schedpolicy, int, policy, given)
SETTER(schedparam, const int *, priority, *given)
GETTER(guardsize, size_t, attributes->guard_size)
GETTER(schedpolicy, int, attributes->policy)
GETTER(schedparam, int, attributes->priority)
GETTER(detachstate, int, attributes->flags & DETACHED)

int bionic_pthread_attr_setscope(const struct thread_attributes *attributes, int scope) {
    (void)attributes;
    return scope == PTHREAD_SCOPE_SYSTEM ? 0 : ENOTSUP;
}

int bionic_pthread_getattr_np(pthread_t thread, struct thread_attributes *attributes) {
    bionic_pthread_attr_init(attributes);
    pthread_attr_t own;
    int state, error = pthread_getattr_np(thread, &own);
    if (error) return error;
    pthread_attr_getstack(&own, &attributes->stack_base, &attributes->stack_size);
    pthread_attr_getdetachstate(&own, &state);
    pthread_attr_destroy(&own);
    if (thread == pthread_self() && stack_size) {
        attributes->stack_base = (void *)(stack_top - stack_size);
        attributes->stack_size = stack_size;
    }
    return bionic_pthread_attr_setdetachstate(attributes, state);
}

/* glibc gives no stack below 128 KiB, so what there is more than the program chose is used up first. */
static size_t excess_of_stack(size_t chosen_size) {
    struct thread_attributes own;
    if (bionic_pthread_getattr_np(pthread_self(), &own)) return 0;
    size_t left = (char *)__builtin_frame_address(0) - (char *)own.stack_base;
    return left > chosen_size + GLIBCS_SHARE ? left - chosen_size - GLIBCS_SHARE : 0;
}

__attribute__((noinline)) static void *run_launch(struct launch launch) {
    if (!launch.has_own_memory) set_own_stack(launch.chosen_size ? launch.chosen_size : thread_stack_size());
    return launch.function(launch.argument);
}

static void *launch_thread(void *record) {
    struct launch launch = *(struct launch *)record;
    free(record);
    bool has_excess = launch.chosen_size && !launch.has_own_memory;
    char *volatile excess = __builtin_alloca(has_excess ? excess_of_stack(launch.chosen_size) : 0);
    (void)excess;
    return run_launch(launch);
}

int bionic_pthread_create(pthread_t *thread, const struct thread_attributes *given, void *(*function)(void *),
                          void *argument) {
    const struct thread_attributes wanted = given ? *given : (struct thread_attributes){0};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, wanted.flags & DETACHED);
    if (wanted.stack_base) {
        if (pthread_attr_setstack(&attributes, wanted.stack_base, wanted.stack_size) || wanted.stack_size < GLIBCS_RECORDS) {
            not_covered("pthread_attr_setstack with so small a stack", CALLER);
        }
    } else if (wanted.stack_size) {
        size_t size = align_up(wanted.stack_size, HOST_PAGE) + GLIBCS_SHARE + GLIBCS_RECORDS;
        if (size < wanted.stack_size) return EAGAIN;
        pthread_attr_setstacksize(&attributes, size > (size_t)PTHREAD_STACK_MIN ? size : (size_t)PTHREAD_STACK_MIN);
    }

    struct launch *launch = malloc(sizeof *launch);
    if (!launch) return EAGAIN;
    *launch = (struct launch){function, argument, wanted.stack_size, wanted.stack_base};
    int error = pthread_create(thread, &attributes, launch_thread, launch);
    if (error) free(launch);
    return error;
}

void bionic___pthread_cleanup_push(struct cleanup *cleanup, void (*function)(void *), void *argument) {
    *cleanup = (struct cleanup){cleanups, function, argument};
    cleanups = cleanup;
}

void bionic___pthread_cleanup_pop(const struct cleanup *cleanup, int runs) {
    cleanups = cleanup->previous;
    if (runs) cleanup->function(cleanup->argument);
}

_Noreturn void bionic_pthread_exit(void *result) {
    while (cleanups) bionic___pthread_cleanup_pop(cleanups, true);
    pthread_exit(result);
}

pid_t bionic_pthread_gettid_np(pthread_t thread) {
    /* The kernel makes the number of a thread's clock from its id. */
    clockid_t clock;
    return pthread_getcpuclockid(thread, &clock) ? -1 : ~(clock >> 3);
}

/* glibc has eight times as many keys. */
int bionic_pthread_key_create(pthread_key_t *key, void (*destructor)(void *)) {
    bool is_over = __atomic_add_fetch(&key_count, 1, __ATOMIC_RELAXED) > MOST_KEYS;
    int error = is_over ? EAGAIN : pthread_key_create(key, destructor);
    if (error) __atomic_sub_fetch(&key_count, 1, __ATOMIC_RELAXED);
    return error;
}

int bionic_pthread_key_delete(pthread_key_t key) {
    int error = pthread_key_delete(key);
    if (!error) __atomic_sub_fetch(&key_count, 1, __ATOMIC_RELAXED);
    return error;
}

int bionic_pthread_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    return pthread_atfork(before, in_parent, in_child);
}
