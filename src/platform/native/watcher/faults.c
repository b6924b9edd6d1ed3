/* Sees each signal that can end the program, before the program's own handler does. */
#include "watcher.h"

#include <signal.h>
#include <string.h>
#include <ucontext.h>

#if defined __arm__
#define STACK_POINTER arm_sp
#define PROGRAM_COUNTER arm_pc
#define LINK(registers) (registers)->arm_lr
#elif defined __aarch64__
#define STACK_POINTER sp
#define PROGRAM_COUNTER pc
#define LINK(registers) (registers)->regs[30]
#else
#define STACK_POINTER gregs[REG_RSP]
#define PROGRAM_COUNTER gregs[REG_RIP]
#define LINK(registers) 0
#endif

static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
#define FAULT_COUNT (sizeof faults / sizeof *faults)

static struct sigaction program_actions[NSIG];
static sigset_t watched_faults;
/* It sees each fault first, and says whether it has dealt with it. */
static bool (*fault_filter)(int signal, siginfo_t *fault, void *context);

static void note_crash(int signal, const siginfo_t *fault, const mcontext_t *registers) {
    static bool has_crashed;
    if (__atomic_exchange_n(&has_crashed, true, __ATOMIC_RELAXED)) return;
    struct incident *crash = &report->crash;
    crash->reason = fault->si_code;
    crash->value = (uintptr_t)fault->si_addr;
    if (signal == SIGILL && fault->si_code > 0) {
        crash->value = 0;
        memcpy(&crash->value, (const void *)registers->PROGRAM_COUNTER, sizeof(void *) == 8 ? 4 : 2);
    }
    write_backtrace(crash, registers->PROGRAM_COUNTER, false, LINK(registers), (const char *)registers->STACK_POINTER);
}

HANDLER static void on_fault(int signal, siginfo_t *fault, void *context) {
    const mcontext_t *registers = &((const ucontext_t *)context)->uc_mcontext;
    bool is_from_cpu = fault->si_code > 0;
    if (is_from_cpu && signal == SIGILL && answers_id_register(context)) return;
    if (fault_filter && fault_filter(signal, fault, context)) return;
    if (is_from_cpu && (signal == SIGSEGV || signal == SIGBUS)) {
        bool runs_data = fault->si_code == SEGV_ACCERR && fault->si_addr == (void *)registers->PROGRAM_COUNTER;
        if (runs_data && options.aot_only) report->made_code = true;
        note_overflow(fault->si_addr, (const char *)registers->STACK_POINTER);
    }

    const struct sigaction action = program_actions[signal];
    if (action.sa_handler == SIG_IGN && !is_from_cpu) return;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        finish();
        note_crash(signal, fault, registers);
        REAL(sigaction)(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        raise(signal);
        return;
    }
    if (action.sa_flags & SA_RESETHAND) program_actions[signal].sa_handler = SIG_DFL;
    action.sa_sigaction(signal, fault, context);
}

EXPORT int sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
    if (is_until_signal(signal)) action = NULL;
    if (sigismember(&watched_faults, signal) != 1) return REAL(sigaction)(signal, action, old);
    struct sigaction before = program_actions[signal];
    if (action) {
        struct sigaction ours = program_actions[signal] = *action;
        ours.sa_sigaction = on_fault;
        ours.sa_flags = (ours.sa_flags & ~SA_RESETHAND) | SA_SIGINFO | SA_ONSTACK;
        REAL(sigaction)(signal, &ours, NULL);
    }
    if (old) *old = before;
    return 0;
}

static sighandler_t set_handler(int signal, sighandler_t handler, int flags) {
    struct sigaction old, action = {.sa_handler = handler, .sa_flags = flags};
    return sigaction(signal, &action, &old) ? SIG_ERR : old.sa_handler;
}

EXPORT sighandler_t signal(int number, sighandler_t handler) {
    return set_handler(number, handler, SA_RESTART);
}

/* What `signal` becomes under a strict `-std=`. */
EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler) {
    return set_handler(number, handler, SA_RESETHAND | SA_NODEFER);
}

void start_faults(void) {
    for (size_t index = 0; index < FAULT_COUNT; index++) {
        struct sigaction inherited = {0};
        REAL(sigaction)(faults[index], NULL, &inherited);
        sigaddset(&watched_faults, faults[index]);
        sigaction(faults[index], &inherited, NULL);
    }
}

/* A fault that is blocked ends the program all the same, but unseen. */
void unblock_faults(void) {
    REAL(pthread_sigmask)(SIG_UNBLOCK, &watched_faults, NULL);
}
