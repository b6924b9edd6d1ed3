/* A library that does what it is asked to by name. Most of that is wrong on some phone. */
#include <stdlib.h>
#include <sys/mman.h>

#define APART __attribute__((noinline))
#define IS(wanted) (!strcmp(name, wanted))

void no_such_function(void);
int tcdrain(int file);

static void *volatile kept;

APART static int fill(size_t size) {
    kept = malloc(size);
    return !kept || !memset(kept, 1, size);
}

APART static int descend(int depth) {
    volatile char room[1024];
    room[0] = 0;
    /* Keeps the whole of it on the stack. */
    __asm__ volatile("" : : "r"(room) : "memory");
    return depth ? descend(depth - 1) + room[0] : 0;
}

static void *descend_on_thread(void *unused) {
    descend(1500);
    return unused;
}

APART static int lose_blocks(void) {
    for (int count = 0; count < 200; count++) fill(32 << 10);
    return 0;
}

APART static int spin(void) {
    for (volatile int count = 0; count < 30000000;) count++;
    return 0;
}

APART static int guard(void) {
    char *start = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mprotect(start + 4096, 4096, PROT_NONE);
}

APART static int strip_tag(void) {
    fill(16);
    free((void *)(uintptr_t)((uint64_t)(uintptr_t)kept << 8 >> 8));
    /* Without this, the call could become a jump, which leaves no frame to name. */
    kept = NULL;
    return 0;
}

APART static int crash(void) {
    return *(volatile int *)(uintptr_t)(kept == &kept);
}

int sdk_play(const char *name) {
    pthread_t thread;
    if (IS("small")) return fill(20 << 20);
    if (IS("large")) return fill(80 << 20);
    if (IS("deep")) return descend(10000);
    if (IS("thread")) return pthread_create(&thread, NULL, descend_on_thread, NULL) || pthread_join(thread, NULL);
    if (IS("lose")) return lose_blocks();
    if (IS("spin")) return spin();
    if (IS("guard")) return guard();
    if (IS("tag")) return strip_tag();
    if (IS("crash")) return crash();
    if (IS("uncovered")) return tcdrain(0);
    if (IS("unknown")) no_such_function();
    if (IS("phone")) exit(access("/system/fonts", F_OK) ? 1 : 0);
    return 0;
}

/* 169 is the place of GetStringUTFChars. */
int Java_sdk_Cases_play(void ***env, void *class, void *name) {
    const char *(*text_of)(void *, void *, void *) = (*env)[169];
    (void)class;
    return sdk_play(text_of(env, name, NULL));
}
