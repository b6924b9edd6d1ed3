/* Which call stacks hold memory, and how that rose over the run. ledger.rs reads it. */
#include "watcher.h"

#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define DEEPEST 32
#define AGES 32
#define MOST_SITES (1 << 15)
#define MOST_MODULES 64
#define BUCKETS (1 << 20)

/* src/model/ledger.rs says what these mean. */
struct history {
    uint64_t high, rises, first, last, longest_pause, highs[AGES];
};

struct site {
    uint64_t bytes, blocks, was_refused;
    struct history history;
    uint64_t frames[DEEPEST];
};

/* It follows the report in its file. */
struct ledger {
    uint64_t ticks, site_count;
    struct module {
        uint64_t bias, start, end;
        char path[232];
    } modules[MOST_MODULES];
    struct site sites[MOST_SITES];
};

struct block {
    const void *address;
    size_t size;
    struct site *site;
    struct block *next;
};

struct trace {
    uint64_t frames[DEEPEST];
    int depth;
};

static struct ledger *ledger;
static struct block **blocks, *spare_blocks;
static struct site **sites_by_hash;
static bool ledger_is_in_use, is_closed;
static PER_THREAD bool is_unrecorded;
/* The callers of a function of the C library that may have no unwind table, while it runs. */
static PER_THREAD const struct trace *callers;

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *frame, void *data) {
    struct trace *trace = data;
    skip_personality(frame);
    trace->frames[trace->depth++] = _Unwind_GetIP(frame);
    return trace->depth < DEEPEST ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static struct trace trace_here(void) {
    struct trace trace = {0};
    if (callers) return *callers;
    is_unrecorded = true;
    _Unwind_Backtrace(add_frame, &trace);
    is_unrecorded = false;
    return trace;
}

static int add_module(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    int *count = data;
    struct module *module = &ledger->modules[(*count)++];
    *module = (struct module){.bias = object->dlpi_addr, .start = UINT64_MAX};
    strncpy(module->path, object->dlpi_name, sizeof module->path - 1);
    for (int index = 0; index < object->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
        if (segment->p_type != PT_LOAD) continue;
        if (module->start == UINT64_MAX) module->start = object->dlpi_addr + segment->p_vaddr;
        module->end = object->dlpi_addr + segment->p_vaddr + segment->p_memsz;
    }
    return *count == MOST_MODULES;
}

/* Call it with the lock held. Once the table is full, new stacks share its last site, which has none. */
static struct site *site_of(const struct trace *trace) {
    if (!ledger) {
        ledger = (struct ledger *)(report + 1);
        lengthen_report((char *)ledger->sites - (char *)report);
        blocks = map_for_ourselves(BUCKETS * sizeof *blocks);
        sites_by_hash = map_for_ourselves(2 * MOST_SITES * sizeof *sites_by_hash);
    }
    uint32_t hash = 0;
    for (int index = 0; index < trace->depth; index++) hash = (hash ^ (uint32_t)trace->frames[index]) * 16777619;
    struct site **slot;
    for (; *(slot = &sites_by_hash[hash % (2 * MOST_SITES)]); hash++) {
        if (!memcmp((*slot)->frames, trace->frames, sizeof trace->frames)) return *slot;
    }
    if (ledger->site_count == MOST_SITES) return &ledger->sites[MOST_SITES - 1];
    struct site *site = &ledger->sites[ledger->site_count];
    lengthen_report((char *)(site + 1) - (char *)report);
    if (++ledger->site_count < MOST_SITES) memcpy((*slot = site)->frames, trace->frames, sizeof trace->frames);
    dl_iterate_phdr(add_module, &(int){0});
    return site;
}

static void note_rise(struct history *history, uint64_t bytes, uint64_t tick) {
    history->high = bytes;
    if (history->rises++ == 0) history->first = history->last = tick;
    if (tick - history->last > history->longest_pause) history->longest_pause = tick - history->last;
    history->last = tick;
    int bits = tick == history->first ? 0 : 64 - __builtin_clzll(tick - history->first);
    history->highs[bits < AGES ? bits : AGES - 1] = bytes;
}

static struct block **bucket(const void *address) {
    return &blocks[(uint32_t)((uintptr_t)address >> 3) * 2654435761u >> 12];
}

void ledger_hold(void *address, size_t size) {
    if (is_closed || is_unrecorded) return;
    int saved_errno = errno;
    struct trace trace = trace_here();
    lock(&ledger_is_in_use);
    struct site *site = site_of(&trace);
    if (!spare_blocks) {
        enum { BATCH = 4096 };
        spare_blocks = map_for_ourselves(BATCH * sizeof *spare_blocks);
        for (int index = 1; index < BATCH; index++) spare_blocks[index - 1].next = &spare_blocks[index];
    }
    struct block *block = spare_blocks;
    spare_blocks = block->next;
    *block = (struct block){address, size, site, *bucket(address)};
    *bucket(address) = block;
    site->bytes += size;
    site->blocks++;
    ledger->ticks++;
    if (site->bytes > site->history.high) note_rise(&site->history, site->bytes, ledger->ticks);
    unlock(&ledger_is_in_use);
    errno = saved_errno;
}

void ledger_release(void *address) {
    if (is_closed || is_unrecorded || !blocks) return;
    lock(&ledger_is_in_use);
    struct block **link = bucket(address);
    while (*link && (*link)->address != address) link = &(*link)->next;
    struct block *block = *link;
    if (block) {
        block->site->bytes -= block->size;
        block->site->blocks--;
        *link = block->next;
        block->next = spare_blocks;
        spare_blocks = block;
    }
    unlock(&ledger_is_in_use);
}

void ledger_pause(bool is_paused) {
    is_unrecorded = is_paused;
}

/* What the program frees as it dies would hide what it held. */
void ledger_close(bool at_refusal) {
    if (__atomic_exchange_n(&is_closed, true, __ATOMIC_RELAXED) || !at_refusal) return;
    struct trace trace = trace_here();
    lock(&ledger_is_in_use);
    struct site *site = site_of(&trace);
    site->was_refused = true;
    unlock(&ledger_is_in_use);
}

EXPORT char *strdup(const char *text) {
    return WITH_CALLERS(REAL(strdup)(text));
}

EXPORT char *strndup(const char *text, size_t most) {
    return WITH_CALLERS(REAL(strndup)(text, most));
}

EXPORT int vasprintf(char **text, const char *format, va_list values) {
    return WITH_CALLERS(REAL(vasprintf)(text, format, values));
}

EXPORT int asprintf(char **text, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int length = vasprintf(text, format, values);
    va_end(values);
    return length;
}
