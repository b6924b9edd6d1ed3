/* Where a run ends because the layer cannot go on. */
#include "layer.h"

#include <sys/mman.h>
#include <ucontext.h>

#define MOST_TRAPS 8192
/* Room for an object, so that an access to one of its fields is still known by its name. */
#define TRAP_SIZE 512

static char *traps;
static const char *trap_names[MOST_TRAPS];
static size_t trap_count;

void halt(enum obstacle_kind kind, const char *subject, const char *file) {
    note_obstacle(kind, subject, file);
    /* Another thread may hold the stream's lock for ever. */
    fflush_unlocked(stdout);
    _exit(125);
}

void not_covered(const char *what, uintptr_t caller) {
    const struct image *image = image_at(caller);
    halt(NOT_COVERED, what, image && !image->is_driver ? image->name : "");
}

void fatal(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    abort();
}

bool refuse_with(struct refusal *refusal, enum obstacle_kind kind, const char *subject, const char *file) {
    refusal->kind = kind;
    refusal->file = file;
    snprintf(refusal->subject, sizeof refusal->subject, "%s", subject);
    return false;
}

void *trap_for(const char *name) {
    lock_loader();
    size_t index = 0;
    while (index < trap_count && strcmp(trap_names[index], name)) index++;
    if (index == MOST_TRAPS) halt(UNFIT, "it imports more unknown names than the layer can keep apart", "");
    if (index == trap_count) trap_names[trap_count++] = own_text("%s", name);
    unlock_loader();
    return traps + index * TRAP_SIZE;
}

static bool on_any_fault(int signal, siginfo_t *fault, void *context) {
    size_t index = ((uintptr_t)fault->si_addr - (uintptr_t)traps) / TRAP_SIZE;
    if (signal == SIGSEGV && fault->si_code > 0 && index < trap_count) {
        const mcontext_t *registers = &((const ucontext_t *)context)->uc_mcontext;
#ifdef __arm__
        uintptr_t counter = registers->arm_pc, link = registers->arm_lr;
#else
        uintptr_t counter = registers->pc, link = registers->regs[30];
#endif
        not_covered(trap_names[index], image_at(counter) ? counter : link);
    }
    return java_fault_handler && java_fault_handler(signal, fault, context);
}

void start_traps(void) {
    traps = REAL(mmap)(NULL, MOST_TRAPS * TRAP_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (traps == MAP_FAILED) halt(UNFIT, "this machine has no memory left for the layer", "");
    filter_faults(on_any_fault);
}
