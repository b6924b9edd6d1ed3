/* Memory that the program maps for itself. It is charged while it can be read or written; dirty.c counts files,
 * and memory that is asked for with MAP_NORESERVE. */
#include "watcher.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Far more than Linux lets a process have apart. */
#define MOST_RANGES (1 << 20)

/* Engines and allocators map far more with MAP_NORESERVE than they ever touch, and a phone lets them. */
enum state { RESERVED, CHARGED, LAZY };

struct range {
    uintptr_t start, end;
    enum state state;
};

static struct range *ranges;
static size_t range_count;
static bool ranges_are_in_use;

void *map_for_ourselves(size_t size) {
    void *start = REAL(mmap)(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED) refuse(size), _exit(125);
    return start;
}

static void enter(void) {
    if (!report) set_up();
    lock(&ranges_are_in_use);
    if (!ranges) ranges = map_for_ourselves(MOST_RANGES * sizeof *ranges);
}

static void add_range(uintptr_t start, uintptr_t end, enum state state) {
    if (range_count == MOST_RANGES) refuse(end - start), _exit(125);
    ranges[range_count++] = (struct range){start, end, state};
}

static bool is_within(const struct range *range, const void *start, size_t size) {
    return range->start >= (uintptr_t)start && range->end - (uintptr_t)start <= size;
}

/* Splits ranges so that none crosses the span's ends, and counts the bytes within it that are in a state. */
static size_t isolate(const void *start, size_t size, enum state state) {
    size_t found = 0;
    for (size_t index = 0; index < range_count; index++) {
        struct range *range = &ranges[index];
        const uintptr_t cuts[] = {(uintptr_t)start + size, (uintptr_t)start};
        for (int cut = 0; cut < 2; cut++) {
            if (cuts[cut] <= range->start || cuts[cut] >= range->end) continue;
            add_range(cuts[cut], range->end, range->state);
            range->end = cuts[cut];
        }
        if (is_within(range, start, size) && range->state == state) found += range->end - range->start;
    }
    return found;
}

static void forget(void *start, size_t size) {
    refund(isolate(start, size, CHARGED), false);
    for (size_t index = range_count; index-- > 0;) {
        if (is_within(&ranges[index], start, size)) ranges[index] = ranges[--range_count];
    }
    ledger_release(start);
}

static void remember(void *start, size_t size, enum state state) {
    add_range((uintptr_t)start, (uintptr_t)start + size, state);
    if (state == CHARGED && !charge(size, false)) refund(-size, false);
    if (state == CHARGED) ledger_hold(start, size);
}

bool is_lazy(uintptr_t address) {
    for (size_t index = 0; index < range_count; index++) {
        if (address >= ranges[index].start && address < ranges[index].end) return ranges[index].state == LAZY;
    }
    return false;
}

static bool may_take(size_t size) {
    if (!has_room(size)) refuse(size);
    return has_room(size);
}

/* Those of a span that are no anonymous memory, as far as is known. */
static size_t unknown_bytes(const void *start, size_t size) {
    return size - isolate(start, size, CHARGED) - isolate(start, size, RESERVED) - isolate(start, size, LAZY);
}

static void note_discarding(const void *start, size_t size) {
    if (isolate(start, size, LAZY) > 0) count_if_grown();
    note_unmapping(unknown_bytes(start, size));
}

static void *map(void *at, size_t length, int protection, int flags, int file, off64_t offset, uintptr_t caller) {
    if (forbids(protection)) return MAP_FAILED;
    bool is_fixed = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE);
    if (is_fixed && splits_page("mmap", (uintptr_t)at, caller)) return MAP_FAILED;
    if (splits_page("mmap", offset, caller)) return MAP_FAILED;
    enter();
    size_t size = whole_pages(length);
    if (flags & MAP_FIXED) note_discarding(at, size);
    enum state state = (flags & MAP_NORESERVE) ? LAZY : CHARGED;
    if (protection == PROT_NONE) state = RESERVED;
    bool is_charged = flags & MAP_ANONYMOUS && state == CHARGED;
    size_t replaced = (flags & MAP_FIXED) ? isolate(at, size, CHARGED) : 0;
    void *start = MAP_FAILED;
    if (!is_charged || may_take(size < length ? length : size - replaced)) {
        start = map_whole_pages(at, size < length ? length : size, protection, flags, file, offset);
        if (start == MAP_FAILED && errno == ENOMEM && is_charged) refuse(size);
    }
    if (start != MAP_FAILED && flags & MAP_FIXED) forget(start, size);
    if (start != MAP_FAILED && flags & MAP_ANONYMOUS) remember(start, size, state);
    if (start != MAP_FAILED && !(flags & MAP_ANONYMOUS)) note_mapped_file(size, protection & PROT_WRITE);
    unlock(&ranges_are_in_use);
    return start;
}

static int unmap(void *start, size_t length, uintptr_t caller) {
    start = untagged(start);
    if (splits_page("munmap", (uintptr_t)start, caller)) return -1;
    enter();
    size_t size = whole_pages(length);
    note_discarding(start, size);
    int result = REAL(munmap)(start, size);
    if (result == 0) forget(start, size);
    unlock(&ranges_are_in_use);
    return result;
}

static int protect(void *start, size_t length, int protection, uintptr_t caller) {
    start = untagged(start);
    if (forbids(protection) || splits_page("mprotect", (uintptr_t)start, caller)) return -1;
    enter();
    bool is_charged = protection != PROT_NONE;
    size_t size = whole_pages(length), changed = isolate(start, size, is_charged ? RESERVED : CHARGED);
    int result = !is_charged || may_take(changed) ? REAL(mprotect)(start, size, protection) : -1;
    if (result == 0 && protection & PROT_WRITE) note_mapped_file(unknown_bytes(start, size), true);
    if (result == 0 && changed > 0) {
        if (!is_charged || !charge(changed, false)) refund(is_charged ? -changed : changed, false);
        for (size_t index = 0; index < range_count; index++) {
            struct range *range = &ranges[index];
            if (is_within(range, start, size) && range->state != LAZY) range->state = is_charged ? CHARGED : RESERVED;
        }
    }
    unlock(&ranges_are_in_use);
    return result;
}

static void *remap(void *old, size_t old_length, size_t length, int flags, void *at, uintptr_t caller) {
    if (splits_page("mremap", (uintptr_t)old, caller)) return MAP_FAILED;
    if (flags & MREMAP_FIXED && splits_page("mremap", (uintptr_t)at, caller)) return MAP_FAILED;
    enter();
    size_t before = whole_pages(old_length), size = whole_pages(length);
    bool is_charged = isolate(old, before, CHARGED) > 0, is_known = unknown_bytes(old, before) < before;
    enum state state = isolate(old, before, LAZY) > 0 ? LAZY : RESERVED;
    void *start = MAP_FAILED;
    if (!is_charged || size <= before || may_take(size - before)) {
        start = remap_whole_pages(old, before, size, flags, at);
    }
    if (start != MAP_FAILED) {
        forget(old, before);
        forget(start, size);
        if (is_known) remember(start, size, is_charged ? CHARGED : state);
        else if (size > before) note_mapped_file(size - before, false);
    }
    unlock(&ranges_are_in_use);
    return start;
}

static int advise(void *start, size_t length, int advice, uintptr_t caller) {
    start = untagged(start);
    if (splits_page("madvise", (uintptr_t)start, caller)) return -1;
    if (advice == MADV_DONTNEED && is_lazy((uintptr_t)start)) count_if_grown();
    return REAL(madvise)(start, whole_pages(length), advice);
}

EXPORT void *mmap64(void *at, size_t length, int protection, int flags, int file, off64_t offset) {
    return map(at, length, protection, flags, file, offset, CALLER);
}

EXPORT void *mmap(void *at, size_t length, int protection, int flags, int file, off_t offset) {
    return map(at, length, protection, flags, file, offset, CALLER);
}

EXPORT int munmap(void *start, size_t length) {
    return unmap(start, length, CALLER);
}

EXPORT int mprotect(void *start, size_t length, int protection) {
    return protect(start, length, protection, CALLER);
}

EXPORT void *mremap(void *old, size_t old_length, size_t length, int flags, ...) {
    va_list more;
    va_start(more, flags);
    void *at = (flags & MREMAP_FIXED) ? va_arg(more, void *) : NULL;
    va_end(more);
    return remap(old, old_length, length, flags, at, CALLER);
}

EXPORT int madvise(void *start, size_t length, int advice) {
    return advise(start, length, advice, CALLER);
}

EXPORT long syscall(long number, ...) {
    long arg[6];
    va_list more;
    va_start(more, number);
    for (int index = 0; index < 6; index++) arg[index] = va_arg(more, long);
    va_end(more);
    switch (number) {
#ifdef SYS_mmap2
    case SYS_mmap2: return (long)map((void *)arg[0], arg[1], arg[2], arg[3], arg[4], (off64_t)arg[5] * 4096, CALLER);
#else
    case SYS_mmap: return (long)map((void *)arg[0], arg[1], arg[2], arg[3], arg[4], arg[5], CALLER);
#endif
    case SYS_munmap: return unmap((void *)arg[0], arg[1], CALLER);
    case SYS_mprotect: return protect((void *)arg[0], arg[1], arg[2], CALLER);
    case SYS_mremap: return (long)remap((void *)arg[0], arg[1], arg[2], arg[3], (void *)arg[4], CALLER);
    case SYS_madvise: return advise((void *)arg[0], arg[1], arg[2], CALLER);
    default: return REAL(syscall)(number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
    }
}
