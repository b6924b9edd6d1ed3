#include "map.h"

#include <stdlib.h>

int map_generate(Map *map, uint32_t side, uint32_t seed) {
    map->side = side;
    map->is_wall = malloc((size_t)side * side);
    if (!map->is_wall) return 0;
    for (uint32_t tile = 0; tile < side * side; tile++) {
        seed = seed * 1664525u + 1013904223u;
        /* Every sixteenth row and the last column are roads, so there is always a way out. */
        int is_road = tile / side % 16 == 0 || tile % side == side - 1;
        map->is_wall[tile] = !is_road && seed >> 30 == 0;
    }
    return 1;
}

int32_t map_steps_to_exit(const Map *map) {
    uint32_t side = map->side, tiles = side * side;
    uint32_t *queue = malloc(tiles * sizeof *queue);
    int32_t *visited_at = calloc(tiles, sizeof *visited_at);
    int32_t steps = -1;
    if (queue && visited_at) {
        uint32_t head = 0, tail = 1;
        queue[0] = 0;
        visited_at[0] = 1;
        while (head < tail) {
            uint32_t tile = queue[head++], column = tile % side;
            const uint32_t around[] = {
                column > 0 ? tile - 1 : tiles, column < side - 1 ? tile + 1 : tiles, tile - side, tile + side};
            for (int i = 0; i < 4; i++) {
                uint32_t next = around[i];
                if (next >= tiles || map->is_wall[next] || visited_at[next]) continue;
                visited_at[next] = visited_at[tile] + 1;
                queue[tail++] = next;
            }
        }
        steps = visited_at[tiles - 1] ? visited_at[tiles - 1] - 1 : 0;
    }
    free(queue);
    free(visited_at);
    return steps;
}
