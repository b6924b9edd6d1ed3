/* Multibyte text, which is UTF-8 on Android whatever the locale; and locales, which differ in little else. */
#include "layer.h"

#include <ctype.h>
#include <locale.h>
#include <wchar.h>

#define INVALID ((size_t)-1)
#define INCOMPLETE ((size_t)-2)
#define LAST_CHARACTER 0x1fffff

static size_t invalid_sequence(struct partial_character *state) {
    *state = (struct partial_character){0};
    errno = EILSEQ;
    return INVALID;
}

size_t encode_utf8(char *bytes, uint32_t character) {
    if (character > LAST_CHARACTER) return errno = EILSEQ, INVALID;
    if (character < 0x80) return *bytes = character, 1;
    size_t length = 2 + (character >= 0x800) + (character >= 0x10000);
    for (size_t index = length - 1; index > 0; index--, character >>= 6) bytes[index] = 0x80 | (character & 0x3f);
    bytes[0] = 0xff00 >> length | character;
    return length;
}

size_t bionic_mbrtowc(wchar_t *result, const char *bytes, size_t size, struct partial_character *state) {
    static struct partial_character own;
    if (!state) state = &own;
    if (!bytes) return bionic_mbrtowc(NULL, "", 1, state);

    for (size_t used = 1; used <= size; used++) {
        unsigned char byte = bytes[used - 1];
        if (state->count > sizeof state->bytes || (state->count > 0) != ((byte & 0xc0) == 0x80)) {
            return invalid_sequence(state);
        }
        unsigned char first = state->count ? state->bytes[0] : byte;
        unsigned length = first < 0x80 ? 1 : __builtin_clz(~((unsigned)first << 24));
        if (length > 4) return invalid_sequence(state);
        if (state->count + 1u < length) {
            state->bytes[state->count++] = byte;
            continue;
        }

        uint32_t character = length == 1 ? byte : first & 0x7f >> length;
        for (unsigned index = 1; index < length; index++) {
            character = character << 6 | ((index < state->count ? state->bytes[index] : byte) & 0x3f);
        }
        bool is_surrogate = character >= 0xd800 && character <= 0xdfff;
        if (is_surrogate || character > 0x10ffff || encode_utf8((char[4]){0}, character) != length) {
            return invalid_sequence(state);
        }
        *state = (struct partial_character){0};
        if (result) *result = character;
        return character ? used : 0;
    }
    return INCOMPLETE;
}

size_t bionic_mbrlen(const char *bytes, size_t size, struct partial_character *state) {
    return bionic_mbrtowc(NULL, bytes, size, state);
}

int bionic_mbtowc(wchar_t *result, const char *bytes, size_t size) {
    size_t length = bionic_mbrtowc(result, bytes, size, &(struct partial_character){0});
    return length == INCOMPLETE ? fail_with(EILSEQ) : (int)length;
}

int bionic_mblen(const char *bytes, size_t size) {
    return bionic_mbtowc(NULL, bytes, size);
}

int bionic_mbsinit(const struct partial_character *state) {
    return !state || state->count == 0;
}

size_t bionic_wcrtomb(char *bytes, wchar_t character) {
    return bytes ? encode_utf8(bytes, character) : 1;
}

int bionic_wctomb(char *bytes, wchar_t character) {
    return bytes ? (int)encode_utf8(bytes, character) : 0;
}

wint_t bionic_btowc(int byte) {
    return byte >= 0 && byte < 0x80 ? (wint_t)byte : WEOF;
}

int bionic_wctob(wint_t character) {
    return character < 0x80 ? (int)character : EOF;
}

size_t bionic_mbsnrtowcs(wchar_t *to, const char **from, size_t size, size_t most, struct partial_character *state) {
    struct partial_character own = state ? *state : (struct partial_character){0};
    const char *at = *from;
    size_t count = 0;
    for (; size > 0 && (!to || count < most); count++) {
        size_t length = bionic_mbrtowc(to ? to + count : NULL, at, size, &own);
        if (length == INVALID) count = INVALID;
        if (length == 0) at = NULL;
        if (length == INCOMPLETE) at += size;
        if (length == 0 || length >= INCOMPLETE) break;
        at += length;
        size -= length;
    }
    if (to) *from = at;
    if (to && state) *state = own;
    return count;
}

size_t bionic_mbsrtowcs(wchar_t *to, const char **from, size_t most, struct partial_character *state) {
    return bionic_mbsnrtowcs(to, from, SIZE_MAX, most, state);
}

size_t bionic_mbstowcs(wchar_t *to, const char *from, size_t most) {
    return bionic_mbsrtowcs(to, &from, most, NULL);
}

size_t bionic_wcsnrtombs(char *to, const wchar_t **from, size_t count, size_t size) {
    const wchar_t *at = *from;
    size_t written = 0;
    for (; count > 0; count--, at++) {
        char bytes[4];
        size_t length = encode_utf8(bytes, *at);
        if (length == INVALID) written = INVALID;
        if (length == INVALID || (to && length > size - written)) break;
        if (to) memcpy(to + written, bytes, length);
        if (!*at) {
            at = NULL;
            break;
        }
        written += length;
    }
    if (to) *from = at;
    return written;
}

size_t bionic_wcsrtombs(char *to, const wchar_t **from, size_t size) {
    return bionic_wcsnrtombs(to, from, SIZE_MAX, size);
}

size_t bionic_wcstombs(char *to, const wchar_t *from, size_t size) {
    return bionic_wcsrtombs(to, &from, size);
}

struct bionic_locale {
    size_t longest_character;
};

#define GLOBAL_LOCALE ((struct bionic_locale *)-1)
static struct bionic_locale global_locale = {4};
static PER_THREAD struct bionic_locale *thread_locale;

/* 0, for a name that Android does not know. */
static size_t longest_character_in(const char *name) {
    if (!*name || !strcmp(name, "C.UTF-8") || !strcmp(name, "en_US.UTF-8")) return 4;
    return !strcmp(name, "C") || !strcmp(name, "POSIX");
}

size_t bionic___ctype_get_mb_cur_max(void) {
    return (thread_locale ? thread_locale : &global_locale)->longest_character;
}

const char *bionic_setlocale(int category, const char *name) {
    if (category < LC_CTYPE || category > LC_IDENTIFICATION) return errno = EINVAL, NULL;
    if (name && !longest_character_in(name)) return errno = ENOENT, NULL;
    if (name) global_locale.longest_character = longest_character_in(name);
    return global_locale.longest_character > 1 ? "C.UTF-8" : "C";
}

struct bionic_locale *bionic_duplocale(const struct bionic_locale *locale) {
    struct bionic_locale *copy = malloc(sizeof *copy);
    if (copy) *copy = locale == GLOBAL_LOCALE ? global_locale : *locale;
    return copy;
}

struct bionic_locale *bionic_newlocale(int categories, const char *name) {
    (void)categories;
    if (!name || !longest_character_in(name)) return errno = name ? ENOENT : EINVAL, NULL;
    return bionic_duplocale(&(struct bionic_locale){longest_character_in(name)});
}

void bionic_freelocale(struct bionic_locale *locale) {
    free(locale);
}

struct bionic_locale *bionic_uselocale(struct bionic_locale *locale) {
    struct bionic_locale *before = thread_locale ? thread_locale : GLOBAL_LOCALE;
    if (locale) thread_locale = locale == GLOBAL_LOCALE ? NULL : locale;
    return before;
}

const char *bionic_nl_langinfo(int item) {
    enum { CODE_SET = 1 };
    if (item != CODE_SET) not_covered("nl_langinfo for anything but CODESET", CALLER);
    return bionic___ctype_get_mb_cur_max() > 1 ? "UTF-8" : "ASCII";
}

/* What the macros of old NDKs look characters up in. The first entry is for EOF. */
static char character_classes[1 + 256];
const char *bionic__ctype_ = character_classes;

void start_characters(void) {
    for (int byte = 0; byte < 0x80; byte++) {
        bool is_hex_letter = isxdigit(byte) && !isdigit(byte);
        const bool classes[] = {isupper(byte), islower(byte), isdigit(byte), isspace(byte),
                                ispunct(byte), iscntrl(byte), is_hex_letter, byte == ' '};
        for (size_t bit = 0; bit < COUNT(classes); bit++) character_classes[1 + byte] |= classes[bit] << bit;
    }
    /* For `%ls`, and for the classes of wide characters. */
    setlocale(LC_CTYPE, "C.UTF-8");
}
