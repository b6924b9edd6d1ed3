/* Memory of the layer's own. It comes straight from glibc, so it is not charged to the program, and is never freed. */
#include "layer.h"

#include <fcntl.h>

void *__libc_calloc(size_t count, size_t each);

void *own_memory(size_t size) {
    void *block = __libc_calloc(1, size);
    if (!block) halt(UNFIT, "this machine has no memory left for the layer", "");
    return block;
}

char *own_text(const char *format, ...) {
    va_list values, again;
    va_start(values, format);
    va_copy(again, values);
    size_t size = vsnprintf(NULL, 0, format, values) + 1;
    char *text = own_memory(size);
    vsnprintf(text, size, format, again);
    va_end(again);
    va_end(values);
    return text;
}

char *read_own_file(const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    off_t size = lseek(file, 0, SEEK_END);
    char *text = size >= 0 ? own_memory(size + 1) : NULL;
    if (!text || pread(file, text, size, 0) != size) halt(UNFIT, own_text("the layer cannot read %s", path), "");
    close(file);
    return text;
}
