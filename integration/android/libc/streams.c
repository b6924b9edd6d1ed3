#include "check.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <termios.h>
#include <wchar.h>

enum through { PRINTING, SCANNING, ALLOCATING, WIDE };

static int with_list(enum through way, void *first, const void *format, ...) {
    va_list values;
    va_start(values, format);
    int result = 0;
    if (way == PRINTING) result = vfprintf(first, format, values);
    if (way == SCANNING) result = vfscanf(first, format, values);
    if (way == ALLOCATING) result = vasprintf(first, format, values);
    if (way == WIDE) result = vfwprintf(first, format, values);
    va_end(values);
    return result;
}

static void write_file(void) {
    FILE *stream = fopen("numbers", "w");
    setbuf(stream, NULL);
    SHOW(setvbuf(stream, NULL, _IOFBF, 512));
    flockfile(stream);
    SHOW(ftrylockfile(stream));
    SHOW(fprintf(stream, "%d ", 12) + with_list(PRINTING, stream, "%.1f", 3.5));
    SHOW(fputc('\n', stream) + putc_unlocked('a', stream));
    SHOW(fputs("b;c\n", stream) >= 0);
    SHOW(fwrite("last", 2, 2, stream));
    SHOW(__fpending(stream));
    funlockfile(stream);
    funlockfile(stream);
    setlinebuf(stream);
    SHOW(fflush(stream) + ftell(stream) + ftello64(stream) + (fileno(stream) > 2));
    SHOW(fclose(stream));
}

static void read_file(void) {
    FILE *stream = freopen("numbers", "r", fopen("/dev/null", "r"));
    int whole;
    float part;
    SHOW(fscanf(stream, "%d", &whole) + with_list(SCANNING, stream, "%a", &part));
    SHOW(whole + part * 2);
    SHOW(ungetc(fgetc(stream), stream) + getc_unlocked(stream));
    fpos_t position;
    fpos64_t long_position;
    SHOW(fgetpos(stream, &position) + fgetpos64(stream, &long_position));
    char *line = NULL, word[8] = {0};
    size_t size = 0;
    SHOW(getdelim(&line, &size, ';', stream));
    SHOW(getline(&line, &size, stream));
    SHOW(getline(&line, &size, stream));
    TEXT(line);
    SHOW(getline(&line, &size, stream));
    free(line);
    SHOW(feof(stream) * 2 + ferror(stream));
    clearerr(stream);
    SHOW(fsetpos(stream, &position) + fread(word, 1, 2, stream));
    SHOW(fsetpos64(stream, &long_position) + fseek(stream, 1, SEEK_CUR) + fseeko64(stream, 1, SEEK_CUR));
    TEXT(fgets(word, sizeof word, stream));
    rewind(stream);
    SHOW(ftell(stream));
    int closed = fclose(stream);
    SHOW(closed);
}

static void check_wide_and_memory(void) {
    FILE *stream = fopen("wide", "w");
    SHOW(fputwc(0xe9, stream) + (fputws(L"€", stream) >= 0));
    SHOW(fwprintf(stream, L"%d%ls", 1, L"é") + with_list(WIDE, stream, L"%s", "z"));
    fclose(stream);
    stream = fopen("wide", "r");
    SHOW(ungetwc(fgetwc(stream), stream));
    for (int index = 0; index < 7; index++) SHOW((int)fgetwc(stream));
    fclose(stream);

    char *text;
    size_t length;
    stream = open_memstream(&text, &length);
    fprintf(stream, "%0300d", 7);
    fflush(stream);
    SHOW(length);
    fseek(stream, 2, SEEK_SET);
    fputs("x", stream);
    fseek(stream, 5, SEEK_SET);
    fclose(stream);
    SHOW(length * 1000 + text[2]);
    free(text);
    SHOW(with_list(ALLOCATING, &text, "%s", "made"));
    free(text);
}

static int is_shown(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static void check_folders(void) {
    char path[4096] = {0};
    SHOW(mkdir("folder", 0700) + symlink("../numbers", "folder/b") + close(open("folder/a", O_CREAT | O_WRONLY, 0600)));
    int folder = openat(AT_FDCWD, "folder", O_RDONLY | O_DIRECTORY);
    SHOW(readlink("folder/b", path, 5) + readlinkat(folder, "b", path, sizeof path));
    TEXT(path);
    char *own = getcwd(NULL, 0), *resolved = realpath("folder/b", NULL);
    TEXT(resolved + strlen(own));
    free(own);
    free(resolved);

    struct dirent **entries;
    int count = scandir("folder", (void *)&entries, (void *)is_shown, alphasort);
    for (int index = 0; index < count; index++) {
        TEXT(entries[index]->d_name);
        free(entries[index]);
    }
    free(entries);
    SHOW(closedir(opendir("folder")) + (opendir("none") == NULL));

    struct statvfs facts, again;
    SHOW(statvfs(".", &facts) + fstatvfs(folder, (void *)&again));
    SHOW(facts.f_namemax + again.f_bsize);
    SHOW(pathconf(".", _PC_NAME_MAX) + fpathconf(folder, _PC_PATH_MAX));
    struct termios terminal = {0};
    SHOW(tcgetattr(folder, &terminal) * errno);
    SHOW(tcsetattr(folder, TCSANOW, &terminal) * errno);
    close(folder);
}

void check_streams(void) {
    write_file();
    read_file();
    check_wide_and_memory();
    check_folders();
}
