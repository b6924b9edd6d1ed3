/* The watcher's side of instrument.h. It follows the watcher's own sources in one file. */
#include "instrument.h"
#include "watcher.h"

/* A JVM protects some pages at the end of the stack of each thread that it knows. */
#define JAVA_GUARD (32 << 10)

void note_obstacle(enum obstacle_kind kind, const char *subject, const char *file) {
    if (kind <= report->obstacle.kind) return;
    struct obstacle obstacle = {.kind = kind};
    strncpy(obstacle.subject, subject, sizeof obstacle.subject - 1);
    strncpy(obstacle.file, file, sizeof obstacle.file - 1);
    report->obstacle = obstacle;

    /* A child has a report of its own, but its parent would take the blame for its end. */
    int saved_errno = errno, shared = kind >= NOT_COVERED ? open(report_path, O_WRONLY | O_CLOEXEC) : -1;
    if (shared >= 0) {
        if (pwrite(shared, &obstacle, sizeof obstacle, offsetof(struct report, obstacle)) < 0) perror(report_path);
        close(shared);
    }
    errno = saved_errno;
}

void note_libraries(void) {
    bool was_within_cap = !report->asked;
    /* The peak has passed, so `charge_static_data` would count what was freed since. */
    uint64_t peak = report->peak, before = report->static_data;
    report->peak = held;
    charge_static_data();
    uint64_t more = report->static_data - before;
    raise_to(&report->peak, peak);
    report->footprint -= more;
    raise_to(&report->footprint, report->peak);
    /* The layer takes each thread's share from `malloc`. */
    own_thread_data = 0;
    if (was_within_cap && report->asked) _exit(125);
}

void filter_faults(bool (*filter)(int, siginfo_t *, void *)) {
    fault_filter = filter;
}

void release_program(bool is_static) {
    read_output_on_a_thread(REAL(pthread_create));
    for (size_t index = 0; is_static && index < FAULT_COUNT; index++) {
        REAL(sigaction)(faults[index], &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    }
}

__attribute__((constructor)) static void wait_for_layer(void) {
    ledger_pause(true);
}

void note_layer_ready(void) {
    ledger_pause(false);
}

void prepare_for_java(void) {
    options.shares_process = true;
    options.stack_margin = JAVA_GUARD;
    read_output_on_a_thread(REAL(pthread_create));
}

void become_main_thread(size_t unused) {
    if (!own_stack) return;
    __atomic_store_n(&main_stack->top, NULL, __ATOMIC_SEQ_CST);
    main_stack = own_stack;
    main_stack->chosen_size = 0;
    adopt(main_stack, (char *)__builtin_frame_address(0) - unused, main_stack->bottom);
}

size_t main_stack_size(void) {
    return options.stack;
}

size_t thread_stack_size(void) {
    return options.thread_stack;
}
