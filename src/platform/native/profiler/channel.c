/* The way to handheld. */
#include "profiler.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

bool tell(enum message kind, uint64_t number, const void *first, size_t first_size, const void *rest, size_t rest_size) {
    int saved_errno = errno;
    uint64_t head[] = {kind, number};
    struct iovec parts[] = {{head, sizeof head}, {(void *)first, first_size}, {(void *)rest, rest_size}};
    while (errno = 0, sendmsg(CHANNEL, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, MSG_NOSIGNAL) < 0) {
        if (errno != EINTR) break;
    }
    bool was_read = errno != EFAULT;
    errno = saved_errno;
    return was_read;
}

void tell_of_libraries(void) {
    tell(LOADED, 0, NULL, 0, NULL, 0);
    recv(CHANNEL, &(char){0}, 1, 0);
}

static void leave_channel(void) {
    REAL(close)(CHANNEL);
}

/* Some programs close every file that they did not open. */
EXPORT int close(int file) {
    return file == CHANNEL ? 0 : REAL(close)(file);
}

EXPORT int close_range(unsigned first, unsigned last, int flags) {
    if (first > CHANNEL || last < CHANNEL) return REAL(close_range)(first, last, flags);
    if (first < CHANNEL && REAL(close_range)(first, CHANNEL - 1, flags)) return -1;
    return last > CHANNEL ? REAL(close_range)(CHANNEL + 1, last, flags) : 0;
}

EXPORT void closefrom(int first) {
    for (; first <= CHANNEL; first++) close(first);
    REAL(closefrom)(first);
}

__attribute__((constructor)) static void before_main(void) {
    /* As on a terminal. A loop that never ends would never flush. */
    if (getenv("HANDHELD_UNTIL")) setvbuf(stdout, NULL, _IOLBF, 0);
    const char *ours[] = {"LD_PRELOAD",      "HANDHELD_CAP",   "HANDHELD_STACK",   "HANDHELD_COPES",
                          "HANDHELD_REPORT", "HANDHELD_UNTIL", "HANDHELD_AOT_ONLY"};
    for (size_t index = 0; index < sizeof ours / sizeof *ours; index++) unsetenv(ours[index]);
    fcntl(CHANNEL, F_SETFD, FD_CLOEXEC);
    fcntl(SLOTS_FILE, F_SETFD, FD_CLOEXEC);
    pthread_atfork(NULL, NULL, leave_channel);
    start();
    /* handheld answers once it has seen what is loaded, and where qemu has put this library. */
    uint64_t own_address = (uintptr_t)__ehdr_start;
    tell(HELLO, getpid(), &own_address, sizeof own_address, NULL, 0);
    recv(CHANNEL, &(char){0}, 1, 0);
}
