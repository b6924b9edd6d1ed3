/* Paths that mean something else on a phone, and structures of files that glibc lays out in another way. */
#include "layer.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

const char *path_as_seen(const char *path) {
    return program_path && path && !strcmp(path, "/proc/self/exe") ? program_path : path;
}

static bool is_phones(const char *path) {
    static const char *const folders[] = {"/system/", "/apex/", "/vendor/", "/data/", "/sdcard/", "/storage/", "/dev/ashmem"};
    for (size_t index = 0; path && index < COUNT(folders); index++) {
        if (starts_with(path, folders[index])) return true;
    }
    return false;
}

/* If the run then fails, that may well be why. */
void note_missed(const char *path) {
    if (is_phones(path)) note_obstacle(MISSED_PATH, path, "");
}

int bionic_openat(int folder, const char *path, int flags, mode_t mode) {
    int file = openat64(folder, path_as_seen(path), flags, mode);
    if (file < 0) note_missed(path);
    return file;
}

int bionic_open(const char *path, int flags, mode_t mode) {
    return bionic_openat(AT_FDCWD, path, flags, mode);
}

FILE *bionic_fopen(const char *path, const char *mode) {
    FILE *stream = fopen64(path_as_seen(path), mode);
    if (!stream) note_missed(path);
    return stream;
}

int bionic_access(const char *path, int mode) {
    int result = access(path_as_seen(path), mode);
    if (result) note_missed(path);
    return result;
}

int bionic_stat(const char *path, struct stat64 *facts) {
    int result = stat64(path_as_seen(path), facts);
    if (result) note_missed(path);
    return result;
}

DIR *bionic_opendir(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) note_missed(path);
    return folder;
}

ssize_t bionic_readlinkat(int folder, const char *path, char *to, size_t size) {
    if (path_as_seen(path) == path) return readlinkat(folder, path, to, size);
    size_t length = strnlen(program_path, size);
    memcpy(to, program_path, length);
    return length;
}

ssize_t bionic_readlink(const char *path, char *to, size_t size) {
    return bionic_readlinkat(AT_FDCWD, path, to, size);
}

/* This machine's kernel runs its own programs, and neither the phone's nor the app's. */
static void check_runnable(const char *path) {
    bool is_apps = path_as_seen(path) != path || starts_with(path, app_folder);
    if (is_apps || is_phones(path)) not_covered(own_text("the start of another program, %s", file_name(path)), 0);
}

int bionic_execve(const char *path, char *const arguments[], char *const environment[]) {
    check_runnable(path);
    return execve(path, arguments, environment);
}

int bionic_execv(const char *path, char *const arguments[]) {
    return bionic_execve(path, arguments, environ);
}

int bionic_execvp(const char *name, char *const arguments[]) {
    check_runnable(name);
    return execvp(name, arguments);
}

struct bionic_statvfs {
    unsigned long block_size, fragment_size, blocks, free_blocks, available_blocks;
    unsigned long files, free_files, available_files, id, flags, longest_name;
};

static int narrow_statvfs(struct bionic_statvfs *facts, const struct statvfs64 *own) {
    *facts = (struct bionic_statvfs){own->f_bsize, own->f_frsize, own->f_blocks, own->f_bfree, own->f_bavail, own->f_files,
                                     own->f_ffree, own->f_favail, own->f_fsid,   own->f_flag,  own->f_namemax};
    return 0;
}

int bionic_statvfs(const char *path, struct bionic_statvfs *facts) {
    struct statvfs64 own;
    return statvfs64(path, &own) ? -1 : narrow_statvfs(facts, &own);
}

int bionic_fstatvfs(int file, struct bionic_statvfs *facts) {
    struct statvfs64 own;
    return fstatvfs64(file, &own) ? -1 : narrow_statvfs(facts, &own);
}

/* In the order of bionic's numbers. */
static const int path_limits[] = {
    _PC_FILESIZEBITS,   _PC_LINK_MAX,       _PC_MAX_CANON,          _PC_MAX_INPUT,         _PC_NAME_MAX,
    _PC_PATH_MAX,       _PC_PIPE_BUF,       _PC_2_SYMLINKS,         _PC_ALLOC_SIZE_MIN,    _PC_REC_INCR_XFER_SIZE,
    _PC_REC_MAX_XFER_SIZE, _PC_REC_MIN_XFER_SIZE, _PC_REC_XFER_ALIGN, _PC_SYMLINK_MAX,     _PC_CHOWN_RESTRICTED,
    _PC_NO_TRUNC,       _PC_VDISABLE,       _PC_ASYNC_IO,           _PC_PRIO_IO,           _PC_SYNC_IO,
};

long bionic_pathconf(const char *path, unsigned name) {
    return name < COUNT(path_limits) ? pathconf(path, path_limits[name]) : fail_with(EINVAL);
}

long bionic_fpathconf(int file, unsigned name) {
    return name < COUNT(path_limits) ? fpathconf(file, path_limits[name]) : fail_with(EINVAL);
}

/* bionic's `struct termios` is the kernel's. */
int bionic_tcgetattr(int file, void *settings) {
    return ioctl(file, TCGETS, settings);
}

int bionic_tcsetattr(int file, unsigned when, const void *settings) {
    return when <= TCSETSF - TCSETS ? ioctl(file, TCSETS + when, settings) : fail_with(EINVAL);
}
