/* Regular expressions. bionic's structure is smaller than glibc's, so it holds a pointer to one. */
#include "layer.h"

#include <regex.h>

struct bionic_regex {
    int magic;
    size_t group_count;
    const char *end;
    regex_t *own;
};

struct bionic_match {
    ssize_t start, end;
};

/* In the order of bionic's bits. The flags of `regexec`, and the errors up to REG_BADRPT, are the same in both. */
static const int regex_flags[] = {REG_EXTENDED, REG_ICASE, REG_NOSUB, REG_NEWLINE};

int bionic_regcomp(struct bionic_regex *regex, const char *pattern, int flags) {
    if (flags >> COUNT(regex_flags)) not_covered("regcomp with one of BSD's own flags", CALLER);
    regex_t *own = malloc(sizeof *own);
    int error = own ? regcomp(own, pattern, translate_flags(flags, regex_flags, COUNT(regex_flags))) : REG_ESPACE;
    *regex = (struct bionic_regex){0};
    if (error) free(own);
    else *regex = (struct bionic_regex){.group_count = own->re_nsub, .own = own};
    return error > REG_BADRPT ? REG_BADPAT : error;
}

int bionic_regexec(const struct bionic_regex *regex, const char *text, size_t count, struct bionic_match *matches,
                   int flags) {
    if (!regex->own) return REG_BADPAT;
    if (regex->own->no_sub) count = 0;
    regmatch_t own[count + 1];
    if (flags & REG_STARTEND) own[0] = (regmatch_t){matches[0].start, matches[0].end};
    int error = regexec(regex->own, text, count, own, flags & (REG_NOTBOL | REG_NOTEOL | REG_STARTEND));
    for (size_t index = 0; !error && index < count; index++) {
        matches[index] = (struct bionic_match){own[index].rm_so, own[index].rm_eo};
    }
    return error;
}

size_t bionic_regerror(int error, const struct bionic_regex *regex, char *text, size_t size) {
    (void)regex;
    return regerror(error >= 0 && error <= REG_BADRPT ? error : REG_BADPAT, NULL, text, size);
}

void bionic_regfree(struct bionic_regex *regex) {
    if (regex->own) regfree(regex->own);
    free(regex->own);
    regex->own = NULL;
}
