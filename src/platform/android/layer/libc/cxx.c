/* Android's libstdc++.so, which has only what C++ cannot do without. */
#include "layer.h"

#include <sched.h>

void *bionic_new(size_t size) {
    void *block = malloc(size);
    if (!block) fatal("new failed to allocate %zu bytes", size);
    return block;
}

const char bionic_nothrow;

void bionic___cxa_pure_virtual(void) {
    fatal("Pure virtual function called.");
}

/* The compiler's own code tests the first byte of a guard. */
enum { IS_READY, IS_BUSY };

int bionic___cxa_guard_acquire(char *guard) {
    while (__atomic_test_and_set(&guard[IS_BUSY], __ATOMIC_ACQUIRE)) sched_yield();
    if (!guard[IS_READY]) return true;
    __atomic_clear(&guard[IS_BUSY], __ATOMIC_RELEASE);
    return false;
}

void bionic___cxa_guard_abort(char *guard) {
    __atomic_clear(&guard[IS_BUSY], __ATOMIC_RELEASE);
}

void bionic___cxa_guard_release(char *guard) {
    __atomic_store_n(&guard[IS_READY], 1, __ATOMIC_RELEASE);
    bionic___cxa_guard_abort(guard);
}
