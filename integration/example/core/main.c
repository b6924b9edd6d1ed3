/* core [SIDE]: generates a map, and finds the way across it. It takes nine bytes a tile. */
#include <stdio.h>
#include <stdlib.h>

#include "map.h"

int main(int argc, char **argv) {
    int side = argc > 1 ? atoi(argv[1]) : 64;
    if (side < 2 || side > 8192) {
        fputs("a map is from 2 to 8192 tiles wide\n", stderr);
        return 2;
    }
    Map map;
    int32_t steps = map_generate(&map, side, 7) ? map_steps_to_exit(&map) : -1;
    free(map.is_wall);
    if (steps <= 0) {
        fputs("could not load the level\n", stderr);
        return 1;
    }
    printf("reached the exit in %d steps\n", (int)steps);
    return 0;
}
