/* descend KIB: uses about that much stack. */
#include <stdlib.h>

static int descend(int depth) {
    volatile char frame[1024];
    for (int i = 0; i < 1024; i++) frame[i] = 0;
    return depth > 0 ? descend(depth - 1) + frame[depth % 1024] : 0;
}

int main(int argc, char **argv) {
    return descend(argc > 1 ? atoi(argv[1]) : 0);
}
