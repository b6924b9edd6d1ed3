/* Counts the pages that the program has written to, whatever route it took to them.
 *
 * The program is a part of qemu's process, which the kernel describes in files that qemu lets it read. */
#include "watcher.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define MIB ((uint64_t)1 << 20)
/* A huge page at each end of a mapping may be all but untouched. */
#define HUGE_ENDS (4 * MIB)
/* What qemu takes for a thread, and gives back when that ends. */
#define EMULATED_THREAD (MIB / 2)
/* The kernel's high-water mark is only approximate. */
#define MARK_ERROR (16 * MIB)

struct area {
    uint64_t start, resident, anonymous, dirty, huge;
    bool is_shared_and_writable, is_report;
};

struct census {
    struct area area;
    /* The host's address of the program's address 0. */
    uint64_t base;
    uint64_t dirty, clean, emulators, high_water;
};

static size_t read_only_files, uncounted_files, painted_stacks, thread_count;
static uint64_t most_read_only_files, most_painted, most_threads, most_clean;
static bool has_writable_files, census_is_in_use;

static void for_each_line(const char *path, void (*visit)(const char *, struct census *), struct census *census) {
    static char text[16 << 10];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    size_t kept = 0;
    for (ssize_t count; (count = read(file, text + kept, sizeof text - kept)) > 0;) {
        char *line = text, *end = text + kept + count;
        for (char *next; (next = memchr(line, '\n', end - line)); line = next + 1) {
            *next = '\0';
            visit(line, census);
        }
        memmove(text, line, kept = end - line);
    }
    close(file);
}

static uint64_t bytes_after(const char *line, const char *name) {
    if (*line != *name || strncmp(line, name, strlen(name))) return 0;
    return strtoull(line + strlen(name), NULL, 10) << 10;
}

static void find_base(const char *line, struct census *census) {
    if (strstr(line, "/_watch.bin")) census->base = strtoull(line, NULL, 16) - (uintptr_t)report;
}

static void find_high_water(const char *line, struct census *census) {
    census->high_water += bytes_after(line, "VmHWM:");
}

static void end_area(struct census *census) {
    const struct area *area = &census->area;
    if (area->resident == 0) return;
    uint64_t address = area->start - census->base;
    /* qemu answers only for the program's own pages. */
    unsigned char is_resident;
    bool is_others = area->is_report || address > UINTPTR_MAX || (options.shares_process && !is_lazy(address));
    if (is_others || REAL(mincore)((void *)(uintptr_t)address, 1, &is_resident)) {
        census->emulators += area->resident;
        return;
    }
    uint64_t dirty = area->is_shared_and_writable ? area->dirty : area->anonymous;
    dirty -= area->huge < HUGE_ENDS ? area->huge : HUGE_ENDS;
    census->dirty += dirty;
    census->clean += area->resident - dirty;
}

static void read_area(const char *line, struct census *census) {
    struct area *area = &census->area;
    /* The names of its figures start with capitals, and addresses do not. */
    if (*line < 'A' || *line > 'Z') {
        end_area(census);
        const char *rights = strchr(line, ' ') + 1;
        *area = (struct area){.start = strtoull(line, NULL, 16),
                              .is_shared_and_writable = rights[1] == 'w' && rights[3] == 's'};
        area->is_report = area->start - census->base == (uintptr_t)report;
        return;
    }
    area->resident += bytes_after(line, "Rss:");
    area->anonymous += bytes_after(line, "Anonymous:");
    area->dirty += bytes_after(line, "Shared_Dirty:") + bytes_after(line, "Private_Dirty:");
    area->huge += bytes_after(line, "AnonHugePages:");
}

static uint64_t less(uint64_t whole, uint64_t part) {
    return whole > part ? whole - part : 0;
}

void count_dirty_pages(void) {
#ifdef KEEPS_LEDGER
    /* Its tables would pass for the program's. */
    return;
#endif
    if (__atomic_test_and_set(&census_is_in_use, __ATOMIC_ACQUIRE)) return;
    int saved_errno = errno;
    struct census census = {0};
    /* qemu makes up its own versions of the files under /proc/self. */
    for_each_line("/proc/thread-self/status", find_high_water, &census);
    for_each_line("/proc/thread-self/maps", find_base, &census);
    for_each_line("/proc/thread-self/smaps", read_area, &census);
    end_area(&census);
    raise_to(&most_clean, census.clean);
    /* Where another runtime shares the process, the count is only of what the account leaves out. */
    raise_to(&report->dirtied, options.shares_process ? census.dirty + held : less(census.dirty, most_painted));

    /* The mark also shows memory that has come and gone between two counts. */
    uint64_t others = census.emulators + most_threads * EMULATED_THREAD + most_clean + most_read_only_files;
    uint64_t at_most = less(census.high_water, others + most_painted);
    if (at_most > report->footprint + MARK_ERROR && !options.shares_process) raise_to(&report->dirtied, at_most);
    errno = saved_errno;
    unlock(&census_is_in_use);
}

void count_if_grown(void) {
    static uint64_t counted_at;
    struct rusage usage;
    uint64_t mark = getrusage(RUSAGE_SELF, &usage) ? 0 : (uint64_t)usage.ru_maxrss << 10;
    if (mark < counted_at + counted_at / 32 + MIB) return;
    counted_at = mark;
    count_dirty_pages();
}

void note_mapped_file(size_t size, bool is_writable) {
    if (is_writable) {
        has_writable_files |= size > 0;
        uncounted_files += size;
    } else {
        raise_to(&most_read_only_files, read_only_files += size);
    }
}

/* A count is slow, so it is made only where much may be about to go. */
void note_unmapping(size_t size) {
    if (size > 0 && has_writable_files && (size >= MIB || uncounted_files >= MIB)) {
        uncounted_files = 0;
        count_dirty_pages();
    }
    read_only_files = less(read_only_files, size);
}

void note_stacks(ptrdiff_t count, ptrdiff_t painted) {
    raise_to(&most_threads, __atomic_add_fetch(&thread_count, count, __ATOMIC_RELAXED));
    raise_to(&most_painted, __atomic_add_fetch(&painted_stacks, painted, __ATOMIC_RELAXED));
}
