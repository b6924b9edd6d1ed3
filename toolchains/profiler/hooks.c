/* What `-finstrument-functions` calls. Each linked file has its own copy, as a call through the PLT is slow under qemu.
 * An event is one word: the function's address, with its lowest bit set on the way in. */
#include "profiler.h"

#define HOOK __attribute__((weak, visibility("hidden"), no_instrument_function))
#define INLINE static inline __attribute__((always_inline, no_instrument_function))

#ifdef __EMSCRIPTEN__
#include <emscripten.h>

EM_JS(void, handheld_call, (uintptr_t word), {
    if (globalThis['handheldProfiler']) globalThis['handheldProfiler']['call'](word);
})

/* Each hook is given its caller, which Emscripten would look up in a stack trace. */
__attribute__((weak)) void *emscripten_return_address(int level) {
    (void)level;
    return NULL;
}

/* The address is an index into the table of functions. */
INLINE void note(const void *function, bool is_entry) {
    handheld_call((uintptr_t)function << 1 | is_entry);
}
#else
/* Absent where a build runs what it has just linked. */
__attribute__((weak)) struct slot *handheld_slot(void);

static PER_THREAD struct slot *own;

INLINE void put(struct slot *slot, uintptr_t word) {
    uint32_t used = slot->used;
    slot->words[used] = word;
    slot->used = used + 1;
}

/* Apart, so that the usual way needs no frame. */
__attribute__((noinline, no_instrument_function)) static void put_slowly(uintptr_t word) {
    if (handheld_slot) put(own = handheld_slot(), word);
}

INLINE void note(const void *function, bool is_entry) {
    /* On armv7 that bit says only whether it is Thumb, and no other can be spared. */
    uintptr_t word = (sizeof function == 8 ? (uintptr_t)function << 1 : (uintptr_t)function & ~1u) | is_entry;
    struct slot *slot = own;
    if (__builtin_expect(slot && slot->used < slot->stop, true)) put(slot, word);
    else put_slowly(word);
}
#endif

HOOK void __cyg_profile_func_enter(const void *function, const void *caller) {
    (void)caller;
    note(function, true);
}

HOOK void __cyg_profile_func_exit(const void *function, const void *caller) {
    (void)caller;
    note(function, false);
}
