/* threads WAY KIB: uses that much stack, somewhere other than plainly on the main thread. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int descend(int depth) {
    volatile char frame[1024];
    for (int i = 0; i < 1024; i++) frame[i] = 0;
    return depth > 0 ? descend(depth - 1) + frame[depth % 1024] : 0;
}

static void *work(void *depth) {
    descend(*(int *)depth);
    free(malloc(100));
    return NULL;
}

static void leave_quietly(int signal) {
    (void)signal;
    _exit(0);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int depth = atoi(argv[2]);
    if (!strcmp(argv[1], "handler")) {
        signal(SIGSEGV, leave_quietly);
        return descend(depth);
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (!strcmp(argv[1], "chosen")) pthread_attr_setstacksize(&attributes, 512 << 10);
    for (int round = 0; round < 3; round++) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], &attributes, work, &depth);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    }
    return 0;
}
