/* calls ROUNDS: small functions, the worst case for a trace. Each round is three calls and a copy of 256 bytes. */
#include <stdlib.h>
#include <string.h>

static char tile[256], screen[256];
static void *(*volatile copy)(void *, const void *, size_t) = memcpy;

__attribute__((noipa)) unsigned scramble(unsigned seed) {
    return seed * 69069 + 7;
}

__attribute__((noipa)) unsigned draw(unsigned seed) {
    copy(screen, tile, sizeof tile);
    return scramble(seed) + scramble(~seed / 5);
}

int main(int argc, char **argv) {
    unsigned seed = argc;
    for (long rounds = atol(argv[1]); rounds > 0; rounds--) seed = draw(seed);
    return 0;
}
