/* What Linux has no match for. */
#include "check.h"

#ifdef __ANDROID__
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/select.h>
#include <wchar.h>

/* Each is called through a name of ours, as headers declare some of them and hide others. */
#define IMPORT(type, name) type own_##name() __asm__(#name)
#define CALL(type, name, ...) ({ IMPORT(type, name); own_##name(__VA_ARGS__); })
#define SIZE(number) ((size_t)(number))

static void check_fortified_strings(void) {
    char text[8];
    MUST(CALL(size_t, strlcpy, text, "too long for it", sizeof text) == 15 && !strcmp(text, "too lon"));
    MUST(CALL(size_t, __strlcpy_chk, text, "ab", SIZE(8), SIZE(8)) == 2 && CALL(size_t, strlcat, text, "c", SIZE(8)) == 3);
    MUST(CALL(size_t, __strlcat_chk, text, "a", SIZE(8), SIZE(8)) == 4 && CALL(size_t, __strlen_chk, text, SIZE(5)) == 4);
    MUST(CALL(char *, __strchr_chk, text, 'c', SIZE(3)) == text + 2 && !CALL(char *, __strchr_chk, text, 'z', SIZE(5)));
    MUST(CALL(char *, __strrchr_chk, text, 'a', SIZE(5)) == text + 3);
    MUST(CALL(char *, __memchr_chk, text, 'a', SIZE(4), SIZE(4)) == text);
    MUST(CALL(char *, __memrchr_chk, text, 'a', SIZE(4), SIZE(4)) == text + 3);
    MUST(CALL(char *, __strncpy_chk2, text, "xy", SIZE(8), SIZE(8), SIZE(3)) == text);
    MUST(CALL(char *, __stpncpy_chk2, text, "xy", SIZE(2), SIZE(8), SIZE(2)) == text + 2);
    ABORTS(CALL(size_t, __strlen_chk, "four", SIZE(4)));
    ABORTS(CALL(char *, __strncpy_chk2, text, "xy", SIZE(8), SIZE(8), SIZE(2)));
    ABORTS(CALL(int, __assert, "a.c", 1, "no"));
    ABORTS(CALL(int, __assert2, "a.c", 1, "f", "no"));
    ABORTS(CALL(int, __android_log_assert, "no", "tag", NULL));
}

static void check_fortified_files(void) {
    char text[4096];
    int file = CALL(int, __open_2, "numbers", O_RDWR), sockets[2];
    MUST(CALL(long, __write_chk, file, "ab", SIZE(2), SIZE(2)) == 2);
    MUST(CALL(long, __pwrite_chk, file, "c", SIZE(1), 2L, SIZE(1)) + CALL(long, __pwrite64_chk, file, "\n", SIZE(1), 3LL, SIZE(1)) == 2);
    FILE *stream = fdopen(CALL(int, __openat_2, AT_FDCWD, "numbers", O_RDWR), "r+");
    MUST(!strcmp(CALL(char *, __fgets_chk, text, 8, stream, SIZE(8)), "abc\n"));
    MUST(CALL(size_t, __fread_chk, text, SIZE(1), SIZE(2), stream, SIZE(2)) == 2);
    MUST(CALL(size_t, __fwrite_chk, text, SIZE(1), SIZE(2), stream, SIZE(2)) == 2);
    MUST(CALL(char *, __getcwd_chk, text, sizeof text, sizeof text) == text);
    MUST(CALL(long, __readlink_chk, "/proc/self/exe", text, sizeof text, sizeof text) > 4 && strstr(text, "/lib/app"));
    MUST(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) && CALL(long, __sendto_chk, sockets[0], "a", SIZE(1), SIZE(1), 0, NULL, 0) == 1);
    MUST(CALL(int, __umask_chk, CALL(int, __umask_chk, 077)) == 077);
    ABORTS(CALL(int, __open_2, "new", O_CREAT));

    fd_set set = {0};
    CALL(void, __FD_SET_chk, 70, &set, sizeof set);
    MUST(((unsigned char *)&set)[8] == 64 && CALL(int, __FD_ISSET_chk, 70, &set, sizeof set));
    CALL(void, __FD_CLR_chk, 70, &set, sizeof set);
    MUST(!CALL(int, __FD_ISSET_chk, 70, &set, sizeof set));
    ABORTS(CALL(void, __FD_SET_chk, 1024, &set, sizeof set));
}

static void check_long_sets(void) {
    sigset64_t set, before;
    MUST(!CALL(int, sigfillset64, &set) && !CALL(int, sigdelset64, &set, 50) && CALL(int, sigismember64, &set, 51));
    MUST(!CALL(int, sigemptyset64, &set) && !CALL(int, sigaddset64, &set, 50));
    MUST(!CALL(int, sigprocmask64, SIG_BLOCK, &set, &before) && !CALL(int, pthread_sigmask64, SIG_SETMASK, &before, &set));
    MUST(CALL(int, sigismember64, &set, 50) && !CALL(int, sigismember64, &before, 50));
    struct sigaction64 action = {.sa_handler = SIG_IGN, .sa_mask = set}, old;
    MUST(!CALL(int, sigaction64, SIGPIPE, &action, NULL) && !CALL(int, sigaction64, SIGPIPE, NULL, &old));
    MUST(old.sa_handler == SIG_IGN && CALL(int, sigismember64, &old.sa_mask, 50));
}

static void check_old_headers(void) {
    extern char own_streams[] __asm__("__sF");
    extern const char *own_classes __asm__("_ctype_");
    MUST(fileno((FILE *)(own_streams + (sizeof(long) == 8 ? 152 : 84))) == STDOUT_FILENO);
    MUST(own_classes[1 + 'A'] == 0x41 && own_classes[1 + '7'] == 0x04 && (own_classes[1 + ' '] & 0xff) == 0x88);

    int classify(double) __asm__("__fpclassify"), classifyf(float) __asm__("__fpclassifyf");
    int classifyl(long double) __asm__("__fpclassifyl"), finite_d(double) __asm__("__isfinite");
    int finite_f(float) __asm__("__isfinitef"), finite_l(long double) __asm__("__isfinitel");
    int normal_d(double) __asm__("__isnormal"), normal_f(float) __asm__("__isnormalf"), normal_l(long double) __asm__("__isnormall");
    MUST(classify(0) == 16 && classifyf(NAN) == 2 && classifyl(INFINITY) == 1);
    MUST(finite_d(1) && !finite_f(INFINITY) && finite_l(0) && normal_d(1) && !normal_f(1e-40f) && !normal_l(0));
    extern const int own_environment __asm__("__fe_dfl_env");
    MUST(own_environment == 0);
}

static void check_cxx(void) {
    extern const char own_nothrow __asm__("_ZSt7nothrow");
    long guard = 0;
    MUST(CALL(int, __cxa_guard_acquire, &guard) && (CALL(void, __cxa_guard_abort, &guard), CALL(int, __cxa_guard_acquire, &guard)));
    CALL(void, __cxa_guard_release, &guard);
    MUST(!CALL(int, __cxa_guard_acquire, &guard) && (guard & 1) && !own_nothrow);
    ABORTS(CALL(void, __cxa_pure_virtual));
#ifdef __arm__
    free(CALL(void *, _Znwj, SIZE(8)));
    int count;
    MUST(CALL(void *, dl_unwind_find_exidx, check_cxx, &count) && count > 0 && !CALL(int, cacheflush, &guard, &guard + 1, 0));
#else
    free(CALL(void *, _Znwm, SIZE(8)));
#endif
}

static void check_bionics_limits(void) {
    pthread_key_t keys[129];
    int count = 0;
    while (count < 129 && pthread_key_create(&keys[count], NULL) == 0) count++;
    MUST(count == 128 && sysconf(_SC_THREAD_KEYS_MAX) == 128);
    while (count > 0) pthread_key_delete(keys[--count]);

    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    MUST(CALL(int, pthread_cond_timedwait_monotonic_np, &condition, &mutex, &(struct timespec){0, 1}) == ETIMEDOUT);
    pthread_mutex_unlock(&mutex);
    pthread_mutex_destroy(&mutex);
    ABORTS(pthread_mutex_lock(&mutex));

    MUST(CALL(int, pthread_gettid_np, pthread_self()) == gettid() && CALL(int, mallopt, -100, 1) == 1);
    MUST(!strcmp(CALL(char *, getprogname), "app") && wprintf(L"%s", "") == 0);
    MUST(CALL(void *, android_dlopen_ext, "libm.so", 0, NULL) != NULL);
}

void check_android(void) {
    check_fortified_strings();
    check_fortified_files();
    check_long_sets();
    check_old_headers();
    check_cxx();
    check_bionics_limits();
}
#endif
