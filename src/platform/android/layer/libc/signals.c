/* Signals. bionic's set is one word, where glibc's has 128 bytes; and 32-bit code has a second kind, of 64 bits. */
#include "layer.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>

#define SHORT_SET sizeof(long)
#define LONG_SET sizeof(uint64_t)

#ifdef __arm__
struct bionic_action {
    void *handler;
    unsigned long mask;
    int flags;
    void *restorer;
};
struct bionic_action64 {
    void *handler;
    int flags;
    void *restorer;
    unsigned long mask[2];
};
#else
struct bionic_action {
    int flags;
    void *handler;
    unsigned long mask;
    void *restorer;
};
#define bionic_action64 bionic_action
#endif

/* Gives `own`, or NULL for no set. */
static sigset_t *widen_set(sigset_t *own, const void *set, size_t size) {
    memset(own, 0, sizeof *own);
    return set ? memcpy(own, set, size) : NULL;
}

/* The layer's traps are faults, and one that is blocked would end the program with no word of why. */
static sigset_t *widen_mask(sigset_t *own, const void *set, size_t size) {
    sigset_t *mask = widen_set(own, set, size);
    if (mask) sigdelset(mask, SIGSEGV);
    return mask;
}

static int change_set(void *set, size_t size, int signal, bool is_member) {
    if (!set || signal < 1 || signal > 8 * (int)size) return fail_with(EINVAL);
    uint8_t *byte = (uint8_t *)set + (signal - 1) / 8, bit = 1 << (signal - 1) % 8;
    *byte = is_member ? *byte | bit : *byte & ~bit;
    return 0;
}

static int fill_set(void *set, size_t size, int byte) {
    if (!set) return fail_with(EINVAL);
    memset(set, byte, size);
    return 0;
}

static int is_in_set(const uint8_t *set, size_t size, int signal) {
    if (!set || signal < 1 || signal > 8 * (int)size) return fail_with(EINVAL);
    return set[(signal - 1) / 8] >> (signal - 1) % 8 & 1;
}

static int change_mask(int how, const void *set, void *old, size_t size) {
    sigset_t own, before;
    int error = pthread_sigmask(how, how == SIG_UNBLOCK ? widen_set(&own, set, size) : widen_mask(&own, set, size), &before);
    if (!error && old) memcpy(old, &before, size);
    return error;
}

#define FOR_SETS(suffix, size)                                                                           \
    int bionic_sigemptyset##suffix(void *set) {                                                          \
        return fill_set(set, size, 0);                                                                   \
    }                                                                                                    \
    int bionic_sigfillset##suffix(void *set) {                                                           \
        return fill_set(set, size, 0xff);                                                                \
    }                                                                                                    \
    int bionic_sigaddset##suffix(void *set, int signal) {                                                \
        return change_set(set, size, signal, true);                                                      \
    }                                                                                                    \
    int bionic_sigdelset##suffix(void *set, int signal) {                                                \
        return change_set(set, size, signal, false);                                                     \
    }                                                                                                    \
    int bionic_sigismember##suffix(const void *set, int signal) {                                        \
        return is_in_set(set, size, signal);                                                             \
    }                                                                                                    \
    int bionic_pthread_sigmask##suffix(int how, const void *set, void *old) {                            \
        return change_mask(how, set, old, size);                                                         \
    }                                                                                                    \
    int bionic_sigprocmask##suffix(int how, const void *set, void *old) {                                \
        int error = change_mask(how, set, old, size);                                                    \
        return error ? fail_with(error) : 0;                                                             \
    }                                                                                                    \
    int bionic_sigaction##suffix(int signal, const struct bionic_action##suffix *action,                 \
                                 struct bionic_action##suffix *old) {                                    \
        struct sigaction own = {0}, before;                                                              \
        if (action) {                                                                                    \
            own = (struct sigaction){.sa_handler = action->handler, .sa_flags = action->flags};          \
            widen_mask(&own.sa_mask, &action->mask, size);                                               \
        }                                                                                                \
        if (sigaction(signal, action ? &own : NULL, &before)) return -1;                                 \
        if (old) {                                                                                       \
            *old = (struct bionic_action##suffix){.handler = before.sa_handler, .flags = before.sa_flags}; \
            memcpy(&old->mask, &before.sa_mask, size);                                                   \
        }                                                                                                \
        return 0;                                                                                        \
    }
FOR_SETS(, SHORT_SET)
FOR_SETS(64, LONG_SET)

int bionic_sigpending(void *set) {
    sigset_t own;
    if (sigpending(&own)) return -1;
    memcpy(set, &own, SHORT_SET);
    return 0;
}

int bionic_sigsuspend(const void *mask) {
    return sigsuspend(widen_mask(&(sigset_t){0}, mask, SHORT_SET));
}

int bionic_sigwait(const void *set, int *signal) {
    return sigwait(widen_set(&(sigset_t){0}, set, SHORT_SET), signal);
}

int bionic_sigtimedwait(const void *set, siginfo_t *cause, const struct timespec *time) {
    return sigtimedwait(widen_set(&(sigset_t){0}, set, SHORT_SET), cause, time);
}

int bionic_sigwaitinfo(const void *set, siginfo_t *cause) {
    return bionic_sigtimedwait(set, cause, NULL);
}

int bionic_signalfd(int file, const void *set, int flags) {
    return signalfd(file, widen_set(&(sigset_t){0}, set, SHORT_SET), flags);
}

int bionic_ppoll(struct pollfd *files, nfds_t count, const struct timespec *time, const void *mask) {
    return ppoll(files, count, time, widen_mask(&(sigset_t){0}, mask, SHORT_SET));
}

int bionic_pselect(int count, fd_set *readers, fd_set *writers, fd_set *errors, const struct timespec *time,
                   const void *mask) {
    return pselect(count, readers, writers, errors, time, widen_mask(&(sigset_t){0}, mask, SHORT_SET));
}

int bionic_epoll_pwait(int poller, struct epoll_event *events, int most, int milliseconds, const void *mask) {
    return epoll_pwait(poller, events, most, milliseconds, widen_mask(&(sigset_t){0}, mask, SHORT_SET));
}
