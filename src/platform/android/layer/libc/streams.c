/* stdio. A stream is glibc's own, but code for Android 5 and before names the first three as `&__sF[N]`. */
#include "layer.h"

#include <stdio_ext.h>
#include <wchar.h>

#define BIONIC_FILE_SIZE (sizeof(void *) == 8 ? 152 : 84)

/* Nothing may look inside these, so they lie in a trap. names.c gives the same address for `__sF`. */
static char *first_streams;

void start_streams(void) {
    first_streams = trap_for("__sF");
}

static FILE *stream_of(FILE *stream) {
    size_t offset = (char *)stream - first_streams;
    if (__builtin_expect(offset > 2 * BIONIC_FILE_SIZE, true)) return stream;
    if (offset == 0) return stdin;
    return offset == BIONIC_FILE_SIZE ? stdout : stderr;
}

/* glibc's plain `vfscanf` takes `%a` in a way of its own. */
int __isoc99_vfscanf(FILE *stream, const char *format, va_list values);

#define WITH_STREAM(type, name, parameters, call) \
    type bionic_##name parameters {               \
        stream = stream_of(stream);               \
        return call;                              \
    }
#define OF_STREAM(type, name) WITH_STREAM(type, name, (FILE * stream), name(stream))

OF_STREAM(int, fclose)
OF_STREAM(int, fflush)
OF_STREAM(int, fileno)
OF_STREAM(int, feof)
OF_STREAM(int, ferror)
OF_STREAM(void, clearerr)
OF_STREAM(int, fgetc)
OF_STREAM(int, getc_unlocked)
OF_STREAM(long, ftell)
OF_STREAM(off64_t, ftello64)
OF_STREAM(void, rewind)
OF_STREAM(void, flockfile)
OF_STREAM(int, ftrylockfile)
OF_STREAM(void, funlockfile)
OF_STREAM(void, setlinebuf)
OF_STREAM(size_t, __fpending)
WITH_STREAM(int, fputc, (int byte, FILE *stream), fputc(byte, stream))
WITH_STREAM(int, putc_unlocked, (int byte, FILE *stream), putc_unlocked(byte, stream))
WITH_STREAM(int, ungetc, (int byte, FILE *stream), ungetc(byte, stream))
WITH_STREAM(int, fputs, (const char *text, FILE *stream), fputs(text, stream))
WITH_STREAM(char *, fgets, (char *line, int size, FILE *stream), fgets(line, size, stream))
WITH_STREAM(size_t, fread, (void *to, size_t each, size_t count, FILE *stream), fread(to, each, count, stream))
WITH_STREAM(size_t, fwrite, (const void *from, size_t each, size_t count, FILE *stream), fwrite(from, each, count, stream))
WITH_STREAM(int, fseek, (FILE * stream, long offset, int whence), fseek(stream, offset, whence))
WITH_STREAM(int, fseeko64, (FILE * stream, off64_t offset, int whence), fseeko64(stream, offset, whence))
WITH_STREAM(int, setvbuf, (FILE * stream, char *buffer, int mode, size_t size), setvbuf(stream, buffer, mode, size))
WITH_STREAM(void, setbuf, (FILE * stream, char *buffer), setbuf(stream, buffer))
WITH_STREAM(FILE *, freopen, (const char *path, const char *mode, FILE *stream), freopen64(path, mode, stream))
WITH_STREAM(int, vfprintf, (FILE * stream, const char *format, va_list values), vfprintf(stream, format, values))
WITH_STREAM(int, vfscanf, (FILE * stream, const char *format, va_list values), __isoc99_vfscanf(stream, format, values))
/* A position is an offset. */
WITH_STREAM(int, fgetpos, (FILE * stream, long *position), (*position = ftell(stream)) < 0 ? -1 : 0)
WITH_STREAM(int, fgetpos64, (FILE * stream, off64_t *position), (*position = ftello64(stream)) < 0 ? -1 : 0)
WITH_STREAM(int, fsetpos, (FILE * stream, const long *position), fseek(stream, *position, SEEK_SET))
WITH_STREAM(int, fsetpos64, (FILE * stream, const off64_t *position), fseeko64(stream, *position, SEEK_SET))

int bionic_fprintf(FILE *stream, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int length = bionic_vfprintf(stream, format, values);
    va_end(values);
    return length;
}

int bionic_fscanf(FILE *stream, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int count = bionic_vfscanf(stream, format, values);
    va_end(values);
    return count;
}

/* glibc lets a stream take bytes or wide characters, but never both. bionic's take both, so all here are of bytes. */
wint_t bionic_fputwc(wchar_t character, FILE *stream) {
    char bytes[4];
    size_t length = encode_utf8(bytes, character);
    return length != (size_t)-1 && bionic_fwrite(bytes, length, 1, stream) == 1 ? (wint_t)character : WEOF;
}

int bionic_fputws(const wchar_t *text, FILE *stream) {
    for (; *text; text++) {
        if (bionic_fputwc(*text, stream) == WEOF) return -1;
    }
    return 0;
}

wint_t bionic_fgetwc(FILE *stream) {
    struct partial_character state = {0};
    for (int byte; (byte = bionic_fgetc(stream)) != EOF;) {
        wchar_t character;
        size_t length = bionic_mbrtowc(&character, &(char){byte}, 1, &state);
        if (length != (size_t)-2) return length == (size_t)-1 ? WEOF : (wint_t)character;
    }
    return WEOF;
}

wint_t bionic_ungetwc(wint_t character, FILE *stream) {
    char bytes[4];
    size_t length = encode_utf8(bytes, character);
    if (length == (size_t)-1) return WEOF;
    while (length > 0) {
        if (bionic_ungetc((unsigned char)bytes[--length], stream) == EOF) return WEOF;
    }
    return character;
}

int bionic_vfwprintf(FILE *stream, const wchar_t *format, va_list values) {
    wchar_t *text;
    size_t length;
    FILE *wide = open_wmemstream(&text, &length);
    if (!wide) return -1;
    int count = vfwprintf(wide, format, values);
    fclose(wide);
    if (count >= 0 && bionic_fputws(text, stream) < 0) count = -1;
    free_glibcs(text);
    return count;
}

int bionic_fwprintf(FILE *stream, const wchar_t *format, ...) {
    va_list values;
    va_start(values, format);
    int count = bionic_vfwprintf(stream, format, values);
    va_end(values);
    return count;
}

int bionic_wprintf(const wchar_t *format, ...) {
    va_list values;
    va_start(values, format);
    int count = bionic_vfwprintf(stdout, format, values);
    va_end(values);
    return count;
}
