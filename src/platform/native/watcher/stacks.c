/* Paints each thread's stack to see how deep it was used, and tells an overflow from other faults. */
#include "watcher.h"

#include <limits.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <threads.h>
#include <time.h>

#define PAINT ((uintptr_t)0x5a5a5a5a5a5a5a5a)
/* The emulator's own stack has room for this below ours. */
#define MAIN_GUARD (64 << 20)
/* A frame that is larger could land in other memory. */
#define THREAD_GUARD (sizeof(void *) == 8 ? MAIN_GUARD : 4 << 20)
/* glibc takes a thread's own record from its stack. */
#define THREAD_RECORD (16 << 10)
#define SIGNAL_STACK (256 << 10)
/* How far below its stack pointer a function may write. */
#define REACH (64 << 10)

extern char *__libc_stack_end;
void *__libc_malloc(size_t size);

/* It lies at the start of its thread's signal stack. */
struct stack {
    char *top, *bottom;
    /* 0, unless the program chose its size. Then no setting governs it. */
    size_t chosen_size;
    /* The deepest use by any thread that had this record. Those did not live at the same time. */
    uint64_t deepest;
    /* What was painted, and how often its thread has called the destructors of its keys. */
    size_t painted;
    int rounds;
    struct stack *next;
    void *(*function)(void *);
    void *argument;
};

static PER_THREAD struct stack *own_stack;
static struct stack *stacks, *main_stack;
static bool stacks_are_in_use;
/* How many threads are reading the stacks of others. */
static int readers;
static pthread_key_t thread_end;
static size_t thread_variables;

static struct depth *depth_of(const struct stack *stack) {
    return stack == main_stack ? &report->main_stack : &report->thread_stack;
}

static void note_depth(struct stack *stack) {
    const char *top = __atomic_load_n(&stack->top, __ATOMIC_SEQ_CST);
    if (top && !stack->chosen_size) {
        const uintptr_t *word = (const uintptr_t *)stack->bottom;
        while (*word == PAINT) word++;
        raise_to(&stack->deepest, top - (const char *)word);
    }
    raise_to(&depth_of(stack)->deepest, stack->deepest);
}

void measure(void) {
    uint64_t of_threads = 0;
    /* Without the lock, as a signal may come while it is held. A thread that ends leaves its record readable. */
    __atomic_add_fetch(&readers, 1, __ATOMIC_SEQ_CST);
    for (struct stack *stack = stacks; stack; stack = stack->next) {
        note_depth(stack);
        of_threads += stack == main_stack ? 0 : stack->deepest;
    }
    __atomic_sub_fetch(&readers, 1, __ATOMIC_SEQ_CST);
    raise_to(&report->thread_stacks, of_threads);
    charge_static_data();
    count_dirty_pages();
}

void note_overflow(const char *address, const char *pointer) {
    const struct stack *stack = own_stack;
    bool is_below = stack && address < stack->bottom && stack->bottom - address < 1 << 30;
    if (!is_below || address + REACH < pointer) return;
    if (stack->chosen_size) {
        report->chosen_stack = stack->chosen_size;
        return;
    }
    depth_of(stack)->overflowed = true;
    raise_to(&depth_of(stack)->deepest, stack->top - (pointer < address ? pointer : address));
}

void stack_above(const char **start, const char **end) {
    const struct stack *stack = own_stack;
    if (stack && *start < stack->bottom && stack->bottom - *start < REACH) *start = stack->bottom;
    *end = stack && *start >= stack->bottom && *start < stack->top ? stack->top : *start;
}

/* A record whose thread has ended is used again. */
static struct stack *take_record(void) {
    lock(&stacks_are_in_use);
    struct stack *stack = stacks;
    while (stack && stack->bottom) stack = stack->next;
    if (!stack) {
        stack = map_for_ourselves(SIGNAL_STACK);
        stack->next = stacks;
        __atomic_store_n(&stacks, stack, __ATOMIC_RELEASE);
    }
    stack->bottom = (char *)stack;
    stack->rounds = 0;
    unlock(&stacks_are_in_use);
    return stack;
}

__attribute__((noinline)) static void adopt(struct stack *stack, char *top, char *bottom) {
    sigaltstack(&(stack_t){.ss_sp = stack + 1, .ss_size = SIGNAL_STACK - sizeof *stack}, NULL);
    stack->painted = stack->chosen_size ? 0 : top - bottom;
    note_stacks(1, stack->painted);
    /* By hand, as a call would have its own frame painted over. */
    const uintptr_t *end = (const uintptr_t *)__builtin_frame_address(0) - 32;
    for (volatile uintptr_t *word = (uintptr_t *)bottom; word < end && !stack->chosen_size; word++) *word = PAINT;
    stack->bottom = bottom;
    __atomic_store_n(&stack->top, top, __ATOMIC_RELEASE);
    own_stack = stack;
}

static void release_record(struct stack *stack) {
    refund(own_thread_data, false);
    __atomic_store_n(&stack->top, NULL, __ATOMIC_SEQ_CST);
    /* glibc is about to clear the stack, or to unmap it. */
    while (__atomic_load_n(&readers, __ATOMIC_SEQ_CST)) sched_yield();
    __atomic_store_n(&stack->bottom, NULL, __ATOMIC_RELEASE);
}

/* Our key is the first, so it asks for every round of destructors that there is, to outlast the program's. */
static void end_thread(void *record) {
    struct stack *stack = record;
    if (++stack->rounds < PTHREAD_DESTRUCTOR_ITERATIONS && pthread_setspecific(thread_end, stack) == 0) return;
    note_depth(stack);
    if (stack == own_stack) {
        sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
        note_stacks(-1, -stack->painted);
        own_stack = NULL;
    }
    release_record(stack);
}

static void watch_thread(struct stack *stack, char *top) {
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    /* It fails if the heap is at its cap, which is on record then. */
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &bottom, &size);
        pthread_attr_destroy(&attributes);
        adopt(stack, top, (char *)bottom + options.stack_margin);
    }
    pthread_setspecific(thread_end, stack);
    unblock_faults();
}

static void *start_thread(void *record) {
    struct stack *stack = record;
    watch_thread(stack, __builtin_frame_address(0));
    return stack->function(stack->argument);
}

/* Gives a thread the device's stack, unless the program has chosen a size. Returns that size, or 0. */
static size_t size_stack(pthread_attr_t *attributes, const pthread_attr_t *given) {
    if (given) *attributes = *given;
    else pthread_attr_init(attributes);
    void *address;
    size_t chosen_size;
    /* Unlike `pthread_attr_getstacksize`, it gives 0 where no size was set. */
    pthread_attr_getstack(attributes, &address, &chosen_size);
    if (!chosen_size) {
        size_t size = round_up(options.thread_stack + thread_variables + THREAD_RECORD, HOST_PAGE) + REACH;
        pthread_attr_setstacksize(attributes, size + options.stack_margin);
        /* The JVM for armv7 takes the guard for a part of the stack. */
        pthread_attr_setguardsize(attributes, options.shares_process && sizeof(void *) == 4 ? HOST_PAGE : THREAD_GUARD);
    }
    return chosen_size;
}

/* A program that asks for the usual size, and then sets that, gets the device's. */
EXPORT int pthread_attr_getstacksize(const pthread_attr_t *attributes, size_t *size) {
    void *address;
    int error = pthread_attr_getstack(attributes, &address, size);
    if (!error && *size == 0) *size = options.thread_stack + thread_variables;
    return error;
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *given, void *(*function)(void *), void *argument) {
    read_output_on_a_thread(REAL(pthread_create));
    if (!main_stack) return REAL(pthread_create)(thread, given, function, argument);
    if (!charge(own_thread_data, false)) return EAGAIN;
    pthread_attr_t attributes;
    struct stack *stack = take_record();
    stack->function = function;
    stack->argument = argument;
    stack->chosen_size = size_stack(&attributes, given);
    int error = REAL(pthread_create)(thread, &attributes, start_thread, stack);
    if (error) release_record(stack);
    return error;
}

/* glibc's would not go through the one above. A result of either type is returned in the same register. */
EXPORT int thrd_create(thrd_t *thread, thrd_start_t function, void *argument) {
    void *(*same)(void *) = (void *(*)(void *))(void (*)(void))function;
    return pthread_create(thread, NULL, same, argument) ? thrd_error : thrd_success;
}

struct notification {
    void (*function)(union sigval);
    union sigval value;
    size_t chosen_size;
};

static void start_timers_thread(union sigval ours) {
    const struct notification *notification = ours.sival_ptr;
    struct stack *stack = take_record();
    stack->chosen_size = notification->chosen_size;
    /* The thread is there already, so a refusal only goes on record. */
    if (!charge(own_thread_data, false)) refund(-own_thread_data, false);
    watch_thread(stack, __builtin_frame_address(0));
    notification->function(notification->value);
}

/* Nor would a timer's. A thread may start after its timer is deleted, so the notification is never freed. */
EXPORT int timer_create(clockid_t clock, struct sigevent *event, timer_t *timer) {
    if (!main_stack || !event || event->sigev_notify != SIGEV_THREAD) return REAL(timer_create)(clock, event, timer);
    read_output_on_a_thread(REAL(pthread_create));
    struct notification *notification = __libc_malloc(sizeof *notification);
    if (!notification) return -1;
    pthread_attr_t attributes;
    size_t chosen_size = size_stack(&attributes, event->sigev_notify_attributes);
    *notification = (struct notification){event->sigev_notify_function, event->sigev_value, chosen_size};
    struct sigevent ours = *event;
    ours.sigev_notify_function = start_timers_thread;
    ours.sigev_notify_attributes = &attributes;
    ours.sigev_value.sival_ptr = notification;
    return REAL(timer_create)(clock, &ours, timer);
}

static int count_thread_variables(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    for (int index = 0; index < object->dlpi_phnum; index++) {
        if (object->dlpi_phdr[index].p_type == PT_TLS) thread_variables += object->dlpi_phdr[index].p_memsz;
    }
    return 0;
}

void start_stacks(void) {
    dl_iterate_phdr(count_thread_variables, NULL);
    pthread_key_create(&thread_end, end_thread);
    start_faults();
    /* The guard is a little way off, so that a small overflow is measured to the byte. */
    char *bottom = (char *)round_up((uintptr_t)__libc_stack_end - options.stack - REACH, HOST_PAGE);
    if (REAL(mprotect)(bottom - MAIN_GUARD, MAIN_GUARD, PROT_NONE)) return;
    main_stack = take_record();
    adopt(main_stack, __libc_stack_end, bottom);
}
