/* Runs a module that wasm2c has translated, and gives it the part of WASI that stdio needs. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "module.h"
#include "wasm-rt-impl.h"

/* wabt 1.0.33 renamed all that it generates. */
#ifdef HAS_OLD_NAMES
#define Module Z_m_instance_t
#define Wasi Z_wasi_snapshot_preview1_instance_t
#define IMPORT(name) Z_wasi_snapshot_preview1Z_##name
#define memory_of Z_mZ_memory
#define instantiate(...) (Z_m_init_module(), Z_m_instantiate(__VA_ARGS__))
#define start Z_mZ__start
#define catch_trap wasm_rt_impl_try
#else
#define Module w2c_m
#define Wasi w2c_wasi__snapshot__preview1
#define IMPORT(name) w2c_wasi__snapshot__preview1_##name
#define memory_of w2c_m_memory
#define instantiate wasm2c_m_instantiate
#define start w2c_m_0x5Fstart
/* `wasm_rt_impl_try` would need the runtime for exceptions too. */
#define catch_trap() WASM_RT_SETJMP(g_wasm_rt_jmp_buf)
#endif

struct Wasi {
    char **args;
};

#define WASI(name, ...) IMPORT(name)(struct Wasi *wasi, __VA_ARGS__)

enum { WASM_PAGE = 1 << 16, WORKING_FOLDER = 3, BAD_FILE = 8 };

static Module instance;

static void *at(u32 address, u64 size) {
    const wasm_rt_memory_t *memory = memory_of(&instance);
    if (address + size > memory->size) wasm_rt_trap(WASM_RT_TRAP_OOB);
    return memory->data + address;
}

/* Every architecture is little-endian, as wasm is. */
static u32 put(u32 address, u64 value, size_t size) {
    memcpy(at(address, size), &value, size);
    return 0;
}

/* WASI's number for `errno`. */
static u32 failure(void) {
    static const int numbers[][2] = {{EACCES, 2},  {EAGAIN, 6},  {EBADF, BAD_FILE}, {EEXIST, 20},  {EINVAL, 28},
                                     {EISDIR, 31}, {ENOENT, 44}, {ENOSPC, 51},      {ENOTDIR, 54}, {ESPIPE, 70}};
    for (size_t index = 0; index < sizeof numbers / sizeof *numbers; index++) {
        if (numbers[index][0] == errno) return numbers[index][1];
    }
    return 29;
}

/* The module's files follow the working folder, which is no file of ours. */
static int own(u32 file) {
    return file < WORKING_FOLDER ? (int)file : file == WORKING_FOLDER ? -1 : (int)file - 1;
}

static u32 measure_list(char *const *list, u32 count_at, u32 size_at) {
    u32 count = 0, size = 0;
    while (list[count]) size += strlen(list[count++]) + 1;
    return put(count_at, count, 4) | put(size_at, size, 4);
}

static u32 copy_list(char *const *list, u32 pointers, u32 text) {
    for (; *list; list++, pointers += 4) {
        size_t size = strlen(*list) + 1;
        put(pointers, text, 4);
        memcpy(at(text, size), *list, size);
        text += size;
    }
    return 0;
}

u32 WASI(args_sizes_get, u32 count, u32 size) { return measure_list(wasi->args, count, size); }
u32 WASI(args_get, u32 pointers, u32 text) { return copy_list(wasi->args, pointers, text); }
u32 WASI(environ_sizes_get, u32 count, u32 size) { return measure_list(environ, count, size); }
u32 WASI(environ_get, u32 pointers, u32 text) { return copy_list(environ, pointers, text); }
u32 WASI(fd_close, u32 file) { return close(own(file)) ? failure() : 0; }
u32 WASI(fd_fdstat_set_flags, u32 file, u32 flags) {
    return fcntl(own(file), F_SETFL, flags & 1 ? O_APPEND : 0) ? failure() : 0;
}
u32 WASI(fd_prestat_get, u32 file, u32 result) {
    return file == WORKING_FOLDER ? put(result, 1ull << 32, 8) : BAD_FILE;
}
u32 WASI(fd_prestat_dir_name, u32 file, u32 name, u32 size) { return put(name, '.', 1); }
void WASI(proc_exit, u32 code) { exit((int)code); }

static u32 transfer(bool is_write, u32 file, u32 vectors, u32 count, u32 result) {
    u32 total = 0, vector[2];
    for (u32 index = 0; index < count; index++) {
        memcpy(vector, at(vectors + 8 * index, 8), 8);
        void *bytes = at(vector[0], vector[1]);
        ssize_t done = is_write ? write(own(file), bytes, vector[1]) : read(own(file), bytes, vector[1]);
        if (done < 0) return failure();
        total += done;
        if ((u32)done < vector[1]) break;
    }
    return put(result, total, 4);
}

u32 WASI(fd_read, u32 file, u32 vectors, u32 count, u32 result) {
    return transfer(false, file, vectors, count, result);
}
u32 WASI(fd_write, u32 file, u32 vectors, u32 count, u32 result) {
    return transfer(true, file, vectors, count, result);
}

u32 WASI(fd_seek, u32 file, u64 offset, u32 whence, u32 result) {
    off_t position = lseek(own(file), (off_t)offset, (int)whence);
    return position < 0 ? failure() : put(result, position, 8);
}

u32 WASI(fd_fdstat_get, u32 file, u32 result) {
    enum { TERMINAL = 2, FOLDER = 3, PLAIN_FILE = 4, SEEK_AND_TELL = 4 | 32 };
    bool is_terminal = isatty(own(file));
    u64 kind = file == WORKING_FOLDER ? FOLDER : is_terminal ? TERMINAL : PLAIN_FILE;
    u64 rights = is_terminal ? ~(u64)SEEK_AND_TELL : ~0ull;
    return put(result, kind, 8) | put(result + 8, rights, 8) | put(result + 16, ~0ull, 8);
}

u32 WASI(path_open, u32 folder, u32 lookup, u32 name, u32 size, u32 how, u64 rights, u64 inherited, u32 flags,
         u32 result) {
    enum { READ = 2, WRITE = 64, CREATE = 1, ONLY_NEW = 4, TRUNCATE = 8, APPEND = 1 };
    char path[4096];
    if (folder != WORKING_FOLDER || size >= sizeof path) return BAD_FILE;
    *(char *)mempcpy(path, at(name, size), size) = 0;
    int mode = !(rights & WRITE) ? O_RDONLY : rights & READ ? O_RDWR : O_WRONLY;
    mode |= (how & CREATE ? O_CREAT : 0) | (how & ONLY_NEW ? O_EXCL : 0) | (how & TRUNCATE ? O_TRUNC : 0);
    int file = open(path, mode | (flags & APPEND ? O_APPEND : 0), 0666);
    return file < 0 ? failure() : put(result, file < WORKING_FOLDER ? file : file + 1, 4);
}

u32 WASI(clock_time_get, u32 clock, u64 precision, u32 result) {
    struct timespec now;
    return clock_gettime((clockid_t)clock, &now) ? failure() : put(result, now.tv_sec * 1000000000ull + now.tv_nsec, 8);
}

u32 WASI(random_get, u32 bytes, u32 size) {
    int source = open("/dev/urandom", O_RDONLY);
    bool is_filled = read(source, at(bytes, size), size) == (ssize_t)size;
    close(source);
    return is_filled ? 0 : failure();
}

/* It has 32 bits in some versions, and 64 in others. */
typedef __typeof__(wasm_rt_grow_memory(NULL, 0)) PageCount;

PageCount __real_wasm_rt_grow_memory(wasm_rt_memory_t *memory, PageCount pages);

/* The module's own maximum refuses in silence. These are Emscripten's words for it, which handheld knows. */
PageCount __wrap_wasm_rt_grow_memory(wasm_rt_memory_t *memory, PageCount pages) {
    static bool has_said;
    unsigned long long wanted = (u64)memory->pages + pages, limit = memory->max_pages;
    if (wanted > limit && !has_said) {
        fprintf(stderr, "Cannot enlarge memory, requested %llu bytes, but the limit is %llu bytes!\n",
                wanted * WASM_PAGE, limit * WASM_PAGE);
        has_said = true;
    }
    return __real_wasm_rt_grow_memory(memory, pages);
}

int main(int argc, char **argv) {
    wasm_rt_init();
    wasm_rt_trap_t trap = (wasm_rt_trap_t)catch_trap();
    if (trap) {
#ifdef STACK_POINTER
        /* The stack is first in memory, and grows down past 0. */
        if ((s32)instance.STACK_POINTER < 0) fputs("Stack overflow detected.\n", stderr);
#endif
        fprintf(stderr, "the module trapped: %s\n", wasm_rt_strerror(trap));
        return 1;
    }
#ifdef HAS_NO_IMPORTS
    instantiate(&instance);
#else
    instantiate(&instance, &(struct Wasi){argv});
#endif
    start(&instance);
    return 0;
}
