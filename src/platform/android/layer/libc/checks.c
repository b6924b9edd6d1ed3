/* What `assert` and `_FORTIFY_SOURCE` call. Those whose glibc namesake takes the same arguments are forwarded. */
#include "layer.h"

#include <fcntl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>

void bionic___assert2(const char *file, int line, const char *function, const char *condition) {
    fatal("%s:%d: %s: assertion \"%s\" failed", file, line, function, condition);
}

void bionic___assert(const char *file, int line, const char *condition) {
    fatal("%s:%d: assertion \"%s\" failed", file, line, condition);
}

static void check_size(const char *function, size_t used, size_t size) {
    if (used > size) fatal("FORTIFY: %s: prevented an access to %zu bytes of a buffer of %zu", function, used, size);
}

size_t bionic___strlen_chk(const char *text, size_t size) {
    size_t length = strlen(text);
    check_size("strlen", length + 1, size);
    return length;
}

char *bionic___strchr_chk(const char *text, int byte, size_t size) {
    char *end = strchrnul(text, byte);
    check_size("strchr", end - text + 1, size);
    return *end == (char)byte ? end : NULL;
}

char *bionic___strrchr_chk(const char *text, int byte, size_t size) {
    check_size("strrchr", strlen(text) + 1, size);
    return strrchr(text, byte);
}

void *bionic___memchr_chk(const void *bytes, int byte, size_t count, size_t size) {
    check_size("memchr", count, size);
    return memchr(bytes, byte, count);
}

void *bionic___memrchr_chk(const void *bytes, int byte, size_t count, size_t size) {
    check_size("memrchr", count, size);
    return memrchr(bytes, byte, count);
}

char *bionic___stpncpy_chk2(char *to, const char *from, size_t count, size_t to_size, size_t from_size) {
    size_t length = strnlen(from, count);
    check_size("strncpy", count, to_size);
    check_size("strncpy", length < count ? length + 1 : count, from_size);
    return stpncpy(to, from, count);
}

char *bionic___strncpy_chk2(char *to, const char *from, size_t count, size_t to_size, size_t from_size) {
    bionic___stpncpy_chk2(to, from, count, to_size, from_size);
    return to;
}

size_t bionic___strlcpy_chk(char *to, const char *from, size_t count, size_t size) {
    check_size("strlcpy", count, size);
    return bionic_strlcpy(to, from, count);
}

size_t bionic___strlcat_chk(char *to, const char *from, size_t count, size_t size) {
    check_size("strlcat", count, size);
    return bionic_strlcat(to, from, count);
}

char *bionic___fgets_chk(char *line, int count, FILE *stream, size_t size) {
    check_size("fgets", count, size);
    return bionic_fgets(line, count, stream);
}

size_t bionic___fread_chk(void *to, size_t each, size_t count, FILE *stream, size_t size) {
    check_size("fread", each * count, size);
    return bionic_fread(to, each, count, stream);
}

size_t bionic___fwrite_chk(const void *from, size_t each, size_t count, FILE *stream, size_t size) {
    check_size("fwrite", each * count, size);
    return bionic_fwrite(from, each, count, stream);
}

char *bionic___getcwd_chk(char *path, size_t count, size_t size) {
    check_size("getcwd", count, size);
    return bionic_getcwd(path, count);
}

ssize_t bionic___readlink_chk(const char *path, char *to, size_t count, size_t size) {
    check_size("readlink", count, size);
    return bionic_readlink(path, to, count);
}

ssize_t bionic___write_chk(int file, const void *from, size_t count, size_t size) {
    check_size("write", count, size);
    return write(file, from, count);
}

ssize_t bionic___pwrite64_chk(int file, const void *from, size_t count, off64_t offset, size_t size) {
    check_size("pwrite", count, size);
    return pwrite64(file, from, count, offset);
}

ssize_t bionic___pwrite_chk(int file, const void *from, size_t count, long offset, size_t size) {
    return bionic___pwrite64_chk(file, from, count, offset, size);
}

ssize_t bionic___sendto_chk(int socket, const void *from, size_t count, size_t size, int flags,
                            const struct sockaddr *address, socklen_t length) {
    check_size("sendto", count, size);
    return sendto(socket, from, count, flags, address, length);
}

mode_t bionic___umask_chk(mode_t mask) {
    if (mask & ~0777) fatal("FORTIFY: umask: %o is no mask", mask);
    return umask(mask);
}

int bionic___openat_2(int folder, const char *path, int flags) {
    if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE) fatal("FORTIFY: open: a new file needs a mode");
    return bionic_openat(folder, path, flags, 0);
}

int bionic___open_2(const char *path, int flags) {
    return bionic___openat_2(AT_FDCWD, path, flags);
}

static void check_file_in_set(const char *function, int file, size_t size) {
    if (file < 0) fatal("FORTIFY: %s: %d is no file", function, file);
    check_size(function, file / 8 + 1, size);
}

void bionic___FD_SET_chk(int file, uint8_t *set, size_t size) {
    check_file_in_set("FD_SET", file, size);
    set[file / 8] |= 1 << file % 8;
}

void bionic___FD_CLR_chk(int file, uint8_t *set, size_t size) {
    check_file_in_set("FD_CLR", file, size);
    set[file / 8] &= ~(1 << file % 8);
}

int bionic___FD_ISSET_chk(int file, const uint8_t *set, size_t size) {
    check_file_in_set("FD_ISSET", file, size);
    return set[file / 8] >> file % 8 & 1;
}
