#include "check.h"

#include <fnmatch.h>
#include <langinfo.h>
#include <libgen.h>
#include <locale.h>
#include <regex.h>
#include <wchar.h>

static void check_multibyte(void) {
    mbstate_t state = {0};
    wchar_t wide[8] = {0};
    char bytes[16] = {0};
    SHOW((long)mbrtowc(wide, "\xe2\x82", 2, &state));
    SHOW(mbsinit(&state));
    SHOW(mbrtowc(wide, "\xac!", 2, &state));
    SHOW(wide[0]);
    const char *const wrong[] = {"\x80", "\xc0\x80", "\xe2(", "\xed\xa0\x80", "\xff"};
    for (int index = 0; index < 5; index++) SHOW((long)mbrlen(wrong[index], strlen(wrong[index]), &(mbstate_t){0}));
    SHOW(mbtowc(wide, "😀", 4));
    SHOW(mblen("é", 2));
    SHOW(wcrtomb(bytes, wide[0], &state));
    SHOW(wctomb(bytes + 4, 0xe9));
    TEXT(bytes);
    SHOW(btowc('a') + wctob('b') + wctob(0xe9));

    const char *from = "aé€z";
    SHOW(mbstowcs(NULL, from, 0));
    SHOW(mbsnrtowcs(wide, &from, 3, 8, &state));
    SHOW(mbsrtowcs(wide + 2, &from, 6, &state));
    SHOW(from == NULL);
    const wchar_t *rest = wide;
    memset(bytes, 0, sizeof bytes);
    SHOW(wcsnrtombs(bytes, &rest, 3, 5, &state));
    SHOW(wcsrtombs(bytes + 3, &rest, 8, &state));
    SHOW(wcstombs(NULL, wide, 0));
    TEXT(bytes);
    wchar_t *copy = wcsdup(wide);
    SHOW(wcscmp(copy, wide));
    free(copy);
}

static void check_locales(void) {
    TEXT(nl_langinfo(CODESET));
    SHOW(MB_CUR_MAX > 1);
    SHOW(setlocale(LC_ALL, "no such") == NULL);
    SHOW(newlocale(LC_ALL_MASK, "no such", NULL) == NULL);
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), copy = duplocale(plain);
    SHOW(uselocale(copy) == LC_GLOBAL_LOCALE);
    SHOW(MB_CUR_MAX);
    SHOW(uselocale(LC_GLOBAL_LOCALE) == copy);
    freelocale(copy);
    freelocale(plain);
}

static void check_patterns(void) {
    SHOW(fnmatch("*.c", "a/b.c", 0));
    SHOW(fnmatch("*.c", "a/b.c", FNM_PATHNAME));
    SHOW(fnmatch("\\a", "\\a", FNM_NOESCAPE));
    regex_t regex;
    regmatch_t matches[3];
    SHOW(regcomp(&regex, "^(b+)(x)?", REG_EXTENDED | REG_ICASE | REG_NEWLINE));
    SHOW(regex.re_nsub);
    SHOW(regexec(&regex, "a\nBb", 3, matches, 0));
    for (int index = 0; index < 3; index++) SHOW(matches[index].rm_so * 10 + matches[index].rm_eo);
    SHOW(regexec(&regex, "b", 0, NULL, REG_NOTBOL));
    regfree(&regex);
    char message[64];
    SHOW(regerror(regcomp(&regex, "[a", REG_NOSUB), &regex, message, sizeof message) > 1);
}

void check_text(void) {
    char *texts[] = {strdup("whole"), strndup("a part", 3), NULL};
    SHOW(asprintf(&texts[2], "%d %s %.1f", 1, "two", 3.0));
    for (int index = 0; index < 3; index++) {
        TEXT(texts[index]);
        free(texts[index]);
    }
    char first[] = "/usr/lib/", second[] = "/usr/lib/";
    TEXT(basename(first));
    TEXT(dirname(second));
    int *numbers = reallocarray(NULL, 4, sizeof *numbers);
    SHOW(numbers != NULL);
    free(numbers);
    check_multibyte();
    check_locales();
    check_patterns();
}
