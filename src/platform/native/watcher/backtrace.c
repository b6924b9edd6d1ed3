/* Names the functions on the stack, from the symbols in their files. A signal's handler may call all of this. */
#include "watcher.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MOST_FUNCTIONS 8
#define LONGEST_UNWINDING 64
/* How much of a stack is searched for return addresses, where there are no tables. */
#define LONGEST_SEARCH (32 << 10)
#ifdef __arm__
#define THUMB_BIT 1
#else
#define THUMB_BIT 0
#endif

struct function {
    uintptr_t address;
    /* NULL, if the address is not one of code. */
    const char *file;
    uintptr_t bias;
    /* 0, if no symbol covers the address. */
    uintptr_t start;
    char name[256];
};

struct walk {
    struct incident *incident;
    uintptr_t first;
    bool has_reached_first;
    int steps, written;
    struct function last;
    /* The stack pointer of the last frame. */
    const char *pointer;
};

static int find_file(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct function *function = data;
    for (int index = 0; index < object->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
        bool is_code = segment->p_type == PT_LOAD && segment->p_flags & PF_X;
        if (is_code && function->address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            function->file = object->dlpi_name;
            function->bias = object->dlpi_addr;
            return 1;
        }
    }
    return 0;
}

/* Assembly may give a symbol neither a type nor a size. It then reaches to the next, within its section. */
static void find_symbol(struct function *function, const char *bytes, size_t size) {
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)bytes;
    const ElfW(Shdr) *sections = (const ElfW(Shdr) *)(bytes + header->e_shoff);
    if (header->e_shoff + header->e_shnum * sizeof *sections > size) return;
    uintptr_t address = function->address - function->bias, nearest = 0;
    for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM) continue;
        const ElfW(Sym) *symbol = (const ElfW(Sym) *)(bytes + table->sh_offset);
        for (size_t left = table->sh_size / sizeof *symbol; left > 0; left--, symbol++) {
            int type = ELF32_ST_TYPE(symbol->st_info), binding = ELF32_ST_BIND(symbol->st_info);
            bool is_function = type == STT_FUNC || (type == STT_NOTYPE && binding == STB_GLOBAL);
            uintptr_t start = symbol->st_value & ~(uintptr_t)THUMB_BIT;
            if (!is_function || start > address || start <= nearest || symbol->st_shndx >= header->e_shnum) continue;
            const ElfW(Shdr) *section = &sections[symbol->st_shndx];
            if (address >= (symbol->st_size ? start + symbol->st_size : section->sh_addr + section->sh_size)) continue;
            nearest = start;
            function->start = function->bias + start;
            const char *name = bytes + sections[table->sh_link].sh_offset + symbol->st_name;
            strncpy(function->name, name, sizeof function->name - 1);
        }
    }
}

static struct function function_at(uintptr_t address) {
    struct function function = {.address = address & ~(uintptr_t)THUMB_BIT};
    dl_iterate_phdr(find_file, &function);
    if (!function.file || is_systems(function.file)) return function;

    int file = open(*function.file ? function.file : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    off_t size = lseek(file, 0, SEEK_END);
    char *bytes = size > 0 ? REAL(mmap)(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    if (bytes != MAP_FAILED) {
        find_symbol(&function, bytes, size);
        REAL(munmap)(bytes, size);
    }
    close(file);
    return function;
}

/* A return address may lie just past the function that made the call. */
static struct function caller_at(uintptr_t address) {
    return function_at((address & ~(uintptr_t)THUMB_BIT) - 1);
}

static bool is_complete(const struct walk *walk) {
    return walk->written == MOST_FUNCTIONS || !strcmp(walk->last.name, "main");
}

static void add_function(struct walk *walk, struct function function) {
    bool is_repeated = function.file == walk->last.file && function.start == walk->last.start;
    walk->last = function;
    if (!function.file || strstr(function.file, "/_watcher.so")) return;
    if (is_repeated && (function.start || is_systems(function.file))) return;

    char *text = walk->incident->backtrace, *end = text + strlen(text);
    size_t room = sizeof walk->incident->backtrace - (end - text);
    const char *slash = strrchr(function.file, '/'), *file = slash ? slash + 1 : "the program";
    if (function.start) snprintf(end, room, "%s\n", function.name);
    else if (is_systems(function.file)) snprintf(end, room, "[%s]\n", file);
    else snprintf(end, room, "[%#lx in %s]\n", (unsigned long)(function.address - function.bias), file);
    walk->written++;
}

static _Unwind_Reason_Code add_caller(struct _Unwind_Context *frame, void *data) {
    struct walk *walk = data;
    skip_personality(frame);
    uintptr_t address = _Unwind_GetIP(frame);
    if (walk->has_reached_first && address) add_function(walk, caller_at(address));
    walk->has_reached_first |= (address | THUMB_BIT) == (walk->first | THUMB_BIT);
#ifdef __arm__
    if (walk->has_reached_first) walk->pointer = (const char *)_Unwind_GetGR(frame, 13);
#endif
    return is_complete(walk) || ++walk->steps == LONGEST_UNWINDING ? _URC_END_OF_STACK : _URC_NO_REASON;
}

enum call { NO_CALL, INDIRECT, DIRECT };

/* What the instruction before a return address is. */
static enum call call_before(uintptr_t address, uintptr_t *target) {
    uintptr_t end = address & ~(uintptr_t)THUMB_BIT;
    uint32_t word;
    memcpy(&word, (const char *)end - 4, 4);
#if defined __arm__
    if (address & THUMB_BIT) {
        uint32_t first = word & 0xffff, second = word >> 16, sign = first >> 10 & 1;
        if ((second & 0xff87) == 0x4780) return INDIRECT;
        uint32_t high = sign << 2 | !((second >> 13 & 1) ^ sign) << 1 | !((second >> 11 & 1) ^ sign);
        *target = end + ((int32_t)(high << 29 | (first & 0x3ff) << 19 | (second & 0x7ff) << 8) >> 7);
        if (!(second & 0x1000)) *target &= ~3u;
        return (first & 0xf800) == 0xf000 && (second & 0xc000) == 0xc000 ? DIRECT : NO_CALL;
    }
    if ((word & 0x0ffffff0) == 0x012fff30) return INDIRECT;
    bool is_to_thumb = word >> 25 == 0x7d;
    *target = end + 4 + ((int32_t)(word << 8) >> 6) + (is_to_thumb ? word >> 23 & 2 : 0);
    return is_to_thumb || (word >> 24 & 0xf) == 0xb ? DIRECT : NO_CALL;
#else
    *target = end - 4 + ((int32_t)(word << 6) >> 4);
    if (word >> 10 == 0xd63f0000 >> 10) return INDIRECT;
    return word >> 26 == 0x25 ? DIRECT : NO_CALL;
#endif
}

/* A stack holds old return addresses too, so one counts only if its call can have led to the last function. */
static void try_return_address(struct walk *walk, uintptr_t address) {
    struct function place = {.address = (address & ~(uintptr_t)THUMB_BIT) - 4};
    dl_iterate_phdr(find_file, &place);
    if (!place.file || is_systems(place.file)) return;

    uintptr_t target = 0;
    enum call call = call_before(address, &target);
    if (call == NO_CALL) return;
    bool is_through_plt = call == DIRECT && place.file != walk->last.file && !function_at(target).start;
    if (call == INDIRECT || target == walk->last.start || is_through_plt) add_function(walk, caller_at(address));
}

void write_backtrace(struct incident *incident, uintptr_t first, bool is_return, uintptr_t link, const char *pointer) {
    struct walk walk = {.incident = incident, .first = first, .pointer = pointer};
    add_function(&walk, is_return ? caller_at(first) : function_at(first));
    /* The unwinder would fault on an address that is no code. */
    if (walk.last.file && !is_complete(&walk)) _Unwind_Backtrace(add_caller, &walk);
    if (link && walk.written <= 1 && !is_complete(&walk)) try_return_address(&walk, link);
#ifdef __arm__
    /* C has no tables here unless it asks for them. */
    const char *start = walk.pointer, *end;
    stack_above(&start, &end);
    for (const char *at = start; at < end && at - start < LONGEST_SEARCH && !is_complete(&walk); at += 4) {
        try_return_address(&walk, *(const uintptr_t *)at);
    }
#endif
}

__attribute__((noinline)) void note_call(struct incident *incident, const char *call, uint64_t value, uintptr_t caller) {
    if (__atomic_exchange_n(&incident->reason, 1, __ATOMIC_RELAXED)) return;
    int saved_errno = errno;
    strncpy(incident->call, call, sizeof incident->call - 1);
    incident->value = value;
    write_backtrace(incident, caller, true, 0, __builtin_frame_address(0));
    errno = saved_errno;
}
