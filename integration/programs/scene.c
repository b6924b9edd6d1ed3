/* scene ROUNDS [ENDING]: three quarters of its time go to `large`, and one to `small`, both through `shade`.
 * ENDING is `threads`, `sleep`, `crash`, `jump`, `selfish`, `idle` or `forever`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifndef __wasm__
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#endif

unsigned shade(unsigned pixels);
static volatile unsigned sink;
static long rounds;

__attribute__((noinline)) void large(void) {
    sink += shade(30000);
}

__attribute__((noinline)) void small(void) {
    sink += shade(10000);
}

__attribute__((noinline)) void *play(void *unused) {
    for (long round = 0; round < rounds; round++) large(), small();
    return unused;
}

#ifndef __wasm__
static jmp_buf way_back;

__attribute__((noinline)) void jump(void) {
    longjmp(way_back, 1);
}

static void end_natively(const char *ending) {
    if (!strcmp(ending, "threads")) {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, NULL);
        pthread_t threads[2];
        for (int index = 0; index < 2; index++) pthread_create(&threads[index], NULL, play, NULL);
        for (int index = 0; index < 2; index++) pthread_join(threads[index], NULL);
    }
    if (!strcmp(ending, "selfish")) {
        for (int file = 3; file < 1024; file++) close(file);
        signal(SIGURG, SIG_IGN);
    }
    if (!strcmp(ending, "idle")) small(), pause();
    if (!strcmp(ending, "jump") && !setjmp(way_back)) jump();
}
#endif

int main(int argc, char **argv) {
    const char *ending = argc > 2 ? argv[2] : "";
    rounds = atol(argv[1]);
#ifndef __wasm__
    end_natively(ending);
#endif
    play(NULL);
    puts("played");
    for (int left = strcmp(ending, "sleep") ? 0 : 1000; left > 0; left--) {
        small();
        if (usleep(100)) return 3;
    }
    while (!strcmp(ending, "forever")) small();
    if (!strcmp(ending, "crash")) __builtin_trap();
    return getenv("WANTED") ? 0 : 4;
}
