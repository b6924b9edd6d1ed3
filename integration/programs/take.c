/* take WAY MIB: holds that much memory, got in one of many ways, and exits with 0 whether it got it or not. */
#define _GNU_SOURCE
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *volatile held;

static void *map(size_t size, int protection) {
    return mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    const char *way = argv[1];
    size_t size = (size_t)atoi(argv[2]) << 20;
    void *aligned = NULL;
    if (!strcmp(way, "malloc")) held = malloc(size);
    if (!strcmp(way, "calloc")) held = calloc(size, 1);
    if (!strcmp(way, "overflowing-calloc")) held = calloc(size, (size_t)-1 / size + argc);
    if (!strcmp(way, "realloc")) held = malloc(1), held = realloc(held, size);
    if (!strcmp(way, "aligned")) held = aligned_alloc(4096, size);
    if (!strcmp(way, "posix_memalign") && !posix_memalign(&aligned, 64, size)) held = aligned;
    if (!strcmp(way, "sbrk")) held = sbrk(size);
    if (!strcmp(way, "mmap")) held = map(size, PROT_READ | PROT_WRITE);
#ifndef __EMSCRIPTEN__
    if (!strcmp(way, "mremap")) held = mremap(map(4096, PROT_WRITE), 4096, size, MREMAP_MAYMOVE);
    if (!strcmp(way, "mprotect")) mprotect((char *)map(64 * size, PROT_NONE) + size, size, PROT_WRITE);
    if (!strcmp(way, "syscall")) syscall(SYS_mprotect, map(size, PROT_NONE), size, PROT_WRITE);
    for (int round = 0; round < 8 && !strcmp(way, "pieces"); round++) {
        char *whole = map(size, PROT_WRITE);
        munmap(whole + size / 2, size / 4);
        mmap(whole, size / 4, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        munmap(whole, size);
    }
#endif
    puts("done");
    return 0;
}
