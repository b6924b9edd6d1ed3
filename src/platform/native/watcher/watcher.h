/* A library that is loaded before a program, holds it to a device's limits, and records what it used. */
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/single_threaded.h>
#include <sys/types.h>
#include <unwind.h>

#define EXPORT __attribute__((visibility("default")))
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
#ifdef __x86_64__
/* qemu 7.2 enters a handler with its stack out of line. */
#define HANDLER __attribute__((force_align_arg_pointer))
#else
#define HANDLER
#endif
/* The function that ours of the same name hides. */
#define REAL(name)                                  \
    ({                                              \
        static __typeof__(name) *real;              \
        if (!real) real = dlsym(RTLD_NEXT, #name);  \
        real;                                       \
    })

/* The address after the call to the function that this stands in. */
#define CALLER ((uintptr_t)__builtin_return_address(0))

#define SERIES_LENGTH 64
#define HOST_PAGE 4096

/* Something that the program did wrong, and where. */
struct incident {
    /* The function that it called. */
    char call[16];
    /* A signal's `si_code`. */
    int64_t reason;
    uint64_t value;
    /* A function a line, the innermost first. One without a name is its file's, in brackets. */
    char backtrace[1024];
};

/* The start of a file that is mapped, so that it outlasts any ending. preloaded.rs reads it. */
struct report {
    uint64_t peak;
    /* Of the program and its own libraries. It counts towards the peak. */
    uint64_t static_data;
    /* The peak with what the allocator could not use again. */
    uint64_t footprint;
    /* What the heap would have held after the first request that was refused. */
    uint64_t asked;
    /* The most memory that it was seen to have written to, however it came by that. */
    uint64_t dirtied;
    /* Of the main thread, and of those whose size the program does not set. */
    struct depth {
        uint64_t deepest;
        /* Whether the stack went on past its end, so that more is needed than was measured. */
        uint64_t overflowed;
    } main_stack, thread_stack;
    /* The size of a stack that overflowed, if the program chose it. */
    uint64_t chosen_stack;
    /* The most that all other threads had of stack in use. */
    uint64_t thread_stacks;
    /* Whether the figures of the stacks are those of the end. */
    uint64_t finished;
    uint64_t stopped;
    uint64_t started_others;
    /* Whether it asked for a page of code, or jumped into its data, under `aot_only`. */
    uint64_t made_code;
    /* The most that was held in each stretch of `1 << coarseness` changes. */
    uint64_t changes, coarseness, series[SERIES_LENGTH];
    /* The signal that ended it, its first call that split a page, and the first pointer that lost its tag. */
    struct incident crash, split_page, lost_tag;
    /* What kept the layer for Android from going on. Its instrument.h has the kinds. */
    struct obstacle {
        uint64_t kind;
        char subject[256], file[256];
    } obstacle;
};

struct options {
    uint64_t cap, stack, thread_stack, page;
    /* Whether the ledger goes on after an allocation has been refused. */
    bool copes;
    bool aot_only;
    bool tags_pointers;
    /* Whether the process has a runtime whose memory does not count, and how much of each stack's end that guards. */
    bool shares_process;
    size_t stack_margin;
};

extern struct report *report;
extern struct options options;

/* Libraries allocate before any constructor of ours runs, so whoever comes first calls this. */
void set_up(void);
void finish(void);
void lengthen_report(size_t size);
uint64_t number_in(const char *variable);
/* Refuses, under `aot_only`, any executable page that is not the loader's own doing. */
bool forbids(int protection);
void *map_for_ourselves(size_t size);

/* Refuses what would take the heap over its cap. `is_in_arena` is for a block below the program's break. */
bool charge(size_t size, bool is_in_arena);
void refund(size_t size, bool is_in_arena);
void refuse(size_t size);
bool has_room(size_t size);
void charge_static_data(void);
void start_heap(void);
bool is_systems(const char *library);
/* Of the program and its own libraries, for each thread. */
extern size_t own_thread_data;

/* For a call that the device's kernel would refuse, as `value` is no multiple of its pages. */
bool splits_page(const char *call, uint64_t value, uintptr_t caller);
void *map_whole_pages(void *at, size_t size, int protection, int flags, int file, off64_t offset);
void *remap_whole_pages(void *old, size_t old_size, size_t size, int flags, void *at);

/* These tell the count of dirty pages what it cannot see for itself. */
void note_mapped_file(size_t size, bool is_writable);
void note_unmapping(size_t size);
void note_stacks(ptrdiff_t count, ptrdiff_t painted);
void count_dirty_pages(void);
/* For a moment at which written pages may be about to go. */
void count_if_grown(void);
bool is_lazy(uintptr_t address);

/* It comes before the watcher's variables leave the environment. */
void start_system(char **environment);
/* Opens one of the files in which Linux describes the CPU. Gives -1 for any other path. */
int open_description(const char *path);
bool answers_id_register(void *context);

/* Only the first of each kind is kept. */
void note_call(struct incident *incident, const char *call, uint64_t value, uintptr_t caller);
void write_backtrace(struct incident *incident, uintptr_t first, bool is_return, uintptr_t link, const char *pointer);

void start_stacks(void);
void start_faults(void);
void unblock_faults(void);
void note_overflow(const char *address, const char *pointer);
/* The part of this thread's stack above a pointer. It is empty if the stack is not known. */
void stack_above(const char **start, const char **end);
/* Brings the report up to date with what is not counted as it happens. */
void measure(void);

void start_until(const char *text);
void pass_output_on(void);
/* A signal would cut the sleep of another thread short, and threads never stop at the same place anyway. */
void read_output_on_a_thread(__typeof__(pthread_create) *create);
bool is_until_signal(int signal);

#ifdef KEEPS_LEDGER
void ledger_hold(void *block, size_t size);
void ledger_release(void *block);
void ledger_close(bool at_refusal);
/* For this thread. */
void ledger_pause(bool is_paused);
/* Debian's C library for armv7 has unwind tables for few functions, so a call into it is traced before it is made. */
#define WITH_CALLERS(call)                   \
    ({                                       \
        const struct trace *outer = callers; \
        struct trace trace = trace_here();   \
        callers = &trace;                    \
        __typeof__(call) result = call;      \
        callers = outer;                     \
        result;                              \
    })
#else
#define WITH_CALLERS(call) call
#define ledger_hold(block, size) ((void)0)
#define ledger_release(block) ((void)0)
#define ledger_close(at_refusal) ((void)0)
#define ledger_pause(is_paused) ((void)(is_paused))
#endif

#ifdef __arm__
/* libgcc keeps the address of a frame's control block in this register. */
#define BLOCK_REGISTER 12

_Unwind_Reason_Code __gnu_unwind_frame(_Unwind_Control_Block *block, struct _Unwind_Context *frame);

static _Unwind_Reason_Code only_unwind(_Unwind_State state, _Unwind_Control_Block *block, struct _Unwind_Context *frame) {
    (void)state;
    return __gnu_unwind_frame(block, frame) == _URC_OK ? _URC_CONTINUE_UNWIND : _URC_FAILURE;
}
#endif

/* On armv7 even a backtrace calls each frame's personality routine. One that came with an unwinder of its own, as in the
 * NDK's libraries, would crash on ours. Call this for each frame that `_Unwind_Backtrace` shows. */
static inline void skip_personality(struct _Unwind_Context *frame) {
#ifdef __arm__
    _Unwind_Control_Block *block = (_Unwind_Control_Block *)_Unwind_GetGR(frame, BLOCK_REGISTER);
    bool is_compact = *block->pr_cache.ehtp >> 31;
    if (!is_compact) block->unwinder_cache.reserved2 = (uintptr_t)only_unwind;
#else
    (void)frame;
#endif
}

static inline void lock(bool *is_taken) {
    while (!__libc_single_threaded && __atomic_test_and_set(is_taken, __ATOMIC_ACQUIRE)) {
    }
}

static inline void unlock(bool *is_taken) {
    __atomic_clear(is_taken, __ATOMIC_RELEASE);
}

static inline void raise_to(uint64_t *figure, uint64_t value) {
    uint64_t seen = *figure;
    while (value > seen) {
        if (__atomic_compare_exchange_n(figure, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) break;
    }
}

/* Threads may race here, which costs a point at most. */
static inline void plot(uint64_t held) {
    uint64_t at = report->changes++ >> report->coarseness, *points = report->series;
    if (__builtin_expect(at >= SERIES_LENGTH, false)) {
        for (int index = 0; index < SERIES_LENGTH; index++) {
            uint64_t first = index < SERIES_LENGTH / 2 ? points[2 * index] : 0, second = first ? points[2 * index + 1] : 0;
            points[index] = first > second ? first : second;
        }
        report->coarseness++;
        at = SERIES_LENGTH / 2;
    }
    if (held > points[at]) points[at] = held;
}

static inline size_t round_up(size_t size, size_t unit) {
    return (size + unit - 1) & ~(unit - 1);
}

static inline size_t whole_pages(size_t size) {
    return round_up(size, options.page);
}

/* The kernel, like the CPU, takes no notice of a pointer's top byte. */
static inline void *untagged(const void *pointer) {
    return (void *)(uintptr_t)((uint64_t)(uintptr_t)pointer & (options.tags_pointers ? UINT64_MAX >> 8 : UINT64_MAX));
}
