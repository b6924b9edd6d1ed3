/* Functions that give the program a block to free. Beside a JVM, glibc's own blocks are neither charged nor tagged, so
 * these take theirs from the watcher. */
#include "layer.h"

#include <dirent.h>
#include <limits.h>
#include <wchar.h>

void free_glibcs(void *block) {
    static void (*global_free)(void *);
    if (!global_free) global_free = dlsym(RTLD_DEFAULT, "free");
    global_free(block);
}

static void *copy_of(const void *bytes, size_t size) {
    void *copy = malloc(size);
    return copy ? memcpy(copy, bytes, size) : NULL;
}

char *bionic_strdup(const char *text) {
    return copy_of(text, strlen(text) + 1);
}

char *bionic_strndup(const char *text, size_t most) {
    size_t length = strnlen(text, most);
    char *copy = malloc(length + 1);
    if (copy) *(char *)mempcpy(copy, text, length) = '\0';
    return copy;
}

wchar_t *bionic_wcsdup(const wchar_t *text) {
    return copy_of(text, (wcslen(text) + 1) * sizeof *text);
}

void *bionic_reallocarray(void *block, size_t count, size_t each) {
    size_t size;
    if (__builtin_mul_overflow(count, each, &size)) return errno = ENOMEM, NULL;
    return realloc(block, size);
}

int bionic_vasprintf(char **text, const char *format, va_list values) {
    va_list again;
    va_copy(again, values);
    int length = vsnprintf(NULL, 0, format, values);
    *text = length >= 0 ? malloc(length + 1) : NULL;
    length = *text ? vsnprintf(*text, length + 1, format, again) : -1;
    va_end(again);
    return length;
}

int bionic_asprintf(char **text, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int length = bionic_vasprintf(text, format, values);
    va_end(values);
    return length;
}

char *bionic_getcwd(char *path, size_t size) {
    char own[PATH_MAX];
    if (path) return getcwd(path, size);
    if (!getcwd(own, size > 0 && size < sizeof own ? size : sizeof own)) return NULL;
    char *copy = malloc(size > 0 ? size : strlen(own) + 1);
    return copy ? strcpy(copy, own) : NULL;
}

char *bionic_realpath(const char *path, char *resolved) {
    char own[PATH_MAX] = "";
    if (!realpath(path_as_seen(path), resolved ? resolved : own)) return NULL;
    return resolved ? resolved : bionic_strdup(own);
}

/* Makes a block large enough, in steps that double. */
static bool make_room(char **block, size_t *capacity, size_t needed) {
    if (*block && needed <= *capacity) return true;
    char *larger = realloc(*block, 2 * needed);
    if (!larger) return false;
    *block = larger;
    *capacity = 2 * needed;
    return true;
}

ssize_t bionic_getdelim(char **line, size_t *capacity, int delimiter, FILE *stream) {
    size_t length = 0;
    bool is_whole = true;
    bionic_flockfile(stream);
    for (int byte; (is_whole = make_room(line, capacity, length + 2)) && (byte = bionic_getc_unlocked(stream)) != EOF;) {
        (*line)[length++] = byte;
        if (byte == delimiter) break;
    }
    bionic_funlockfile(stream);
    if (is_whole) (*line)[length] = '\0';
    return is_whole && length > 0 ? (ssize_t)length : -1;
}

ssize_t bionic_getline(char **line, size_t *capacity, FILE *stream) {
    return bionic_getdelim(line, capacity, '\n', stream);
}

struct memory_stream {
    char **text;
    size_t *length;
    size_t capacity, position, end;
};

static ssize_t write_to_memory(void *cookie, const char *bytes, size_t size) {
    struct memory_stream *stream = cookie;
    if (!make_room(stream->text, &stream->capacity, stream->position + size + 1)) return 0;
    if (stream->position > stream->end) memset(*stream->text + stream->end, 0, stream->position - stream->end);
    memcpy(*stream->text + stream->position, bytes, size);
    *stream->length = stream->position += size;
    if (stream->position > stream->end) (*stream->text)[stream->end = stream->position] = '\0';
    return size;
}

static int seek_in_memory(void *cookie, off64_t *offset, int whence) {
    struct memory_stream *stream = cookie;
    if (whence == SEEK_CUR) *offset += stream->position;
    if (whence == SEEK_END) *offset += stream->end;
    if (*offset < 0) return fail_with(EINVAL);
    stream->position = *offset;
    *stream->length = stream->position < stream->end ? stream->position : stream->end;
    return 0;
}

static int close_memory(void *cookie) {
    free(cookie);
    return 0;
}

FILE *bionic_open_memstream(char **text, size_t *length) {
    struct memory_stream *stream = copy_of(&(struct memory_stream){.text = text, .length = length}, sizeof *stream);
    *text = stream ? bionic_strdup("") : NULL;
    *length = 0;
    cookie_io_functions_t functions = {.write = write_to_memory, .seek = seek_in_memory, .close = close_memory};
    return *text ? fopencookie(stream, "w", functions) : NULL;
}

int bionic_scandir(const char *path, struct dirent64 ***list, int (*is_wanted)(const struct dirent64 *),
                   int (*compare)(const struct dirent64 **, const struct dirent64 **)) {
    struct dirent64 **found;
    int count = scandir64(path, &found, is_wanted, compare);
    if (count < 0) return count;
    *list = malloc(count * sizeof *found);
    bool is_whole = *list;
    for (int index = 0; index < count; index++) {
        if (is_whole) is_whole = ((*list)[index] = copy_of(found[index], found[index]->d_reclen));
        free_glibcs(found[index]);
    }
    free_glibcs(found);
    return is_whole ? count : fail_with(ENOMEM);
}
