/* hoard MIB: allocates that much, and carries on whether it got it or not. */
#include <stdio.h>
#include <stdlib.h>

static void *volatile newest;

int main(int argc, char **argv) {
    int refused = 0;
    for (int left = argc > 1 ? atoi(argv[1]) : 0; left > 0; left--) {
        newest = malloc(1 << 20);
        refused += !newest;
    }
    printf("finished with %d refused\n", refused);
    return 0;
}
