#include "check.h"

#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>

static volatile sig_atomic_t caught;
static sigjmp_buf way_out;

static void count_signal(int signal) {
    caught += signal;
}

static void leave_handler(int signal) {
    siglongjmp(way_out, signal);
}

static int is_blocked(int signal) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, signal);
}

static void check_waits(const sigset_t *one) {
    sigset_t none, pending;
    siginfo_t cause;
    int signal;
    const struct timespec second = {1, 0};
    SHOW(raise(SIGUSR1) + sigpending(&pending) + sigismember(&pending, SIGUSR1));
    SHOW((sigwait(one, &signal), signal));
    SHOW((raise(SIGUSR1), sigwaitinfo(one, &cause)));
    SHOW((raise(SIGUSR1), sigtimedwait(one, &cause, &second)));
    SHOW(close(signalfd(-1, one, 0)));

    sigfillset(&none);
    sigdelset(&none, SIGUSR1);
    int poller = epoll_create(1);
    SHOW((raise(SIGUSR1), sigsuspend(&none)));
    SHOW((raise(SIGUSR1), ppoll(NULL, 0, &second, &none)));
    SHOW((raise(SIGUSR1), pselect(0, NULL, NULL, NULL, &second, &none)));
    SHOW((raise(SIGUSR1), epoll_pwait(poller, &(struct epoll_event){0}, 1, 1000, &none)));
    SHOW(caught);
    close(poller);
}

__attribute__((noinline)) static void jump_from_afar(jmp_buf place, int result) {
    longjmp(place, result);
}

static void check_jumps(void) {
    /* What follows a buffer shows whether more was written than it holds. */
    struct {
        jmp_buf place;
        int after;
    } guarded = {.after = 5};
    volatile int turns = 0;
    int result = setjmp(guarded.place);
    SHOW(result);
    if (turns++ < 2) jump_from_afar(guarded.place, 3 * result);
    if (_setjmp(guarded.place) == 0) _longjmp(guarded.place, 1);
    SHOW(guarded.after);

    struct sigaction action = {.sa_handler = leave_handler};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    if (sigsetjmp(way_out, 1) == 0) raise(SIGUSR2);
    SHOW(is_blocked(SIGUSR2));
    if (sigsetjmp(way_out, 1) == 0) raise(SIGSEGV);
    signal(SIGSEGV, SIG_DFL);
}

void check_signals(void) {
    sigset_t one, before;
    SHOW(sigemptyset(&one) + sigaddset(&one, SIGUSR1) + sigismember(&one, SIGUSR1) + sigismember(&one, SIGUSR2));
    SHOW(sigaddset(&one, 0) * errno);
    struct sigaction action = {.sa_handler = count_signal, .sa_flags = SA_RESTART}, old;
    sigaddset(&action.sa_mask, SIGINT);
    SHOW(sigaction(SIGUSR1, &action, NULL) + sigaction(SIGUSR1, NULL, &old));
    SHOW((old.sa_handler == count_signal) + sigismember(&old.sa_mask, SIGINT) + (old.sa_flags & SA_RESTART));
    SHOW(sigprocmask(SIG_BLOCK, &one, &before) + is_blocked(SIGUSR1));
    check_waits(&one);
    SHOW(sigprocmask(SIG_SETMASK, &before, NULL) + is_blocked(SIGUSR1));
    check_jumps();
}
