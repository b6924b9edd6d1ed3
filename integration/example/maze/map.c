#include "map.h"

#include <stdlib.h>

int map_generate(Map *map, uint32_t side, uint32_t seed) {
    map->side = side;
    map->tiles = calloc(side, side);
    if (!map->tiles) return 0;
    /* Each room opens to the right or downwards, so there is always a way out. */
    for (uint32_t row = 0; row < side; row += 2) {
        for (uint32_t column = 0; column < side; column += 2) {
            uint8_t *room = &map->tiles[row * side + column];
            int has_right = column < side - 1, has_below = row < side - 1;
            seed = seed * 1664525u + 1013904223u;
            room[0] = TILE_FLOOR;
            if (has_right && (!has_below || seed >> 31)) {
                room[1] = TILE_FLOOR;
            } else if (has_below) {
                room[side] = TILE_FLOOR;
            }
        }
    }
    return 1;
}

int map_is_open(const Map *map, int column, int row) {
    uint32_t x = column, y = row;
    return x < map->side && y < map->side && map->tiles[y * map->side + x] != TILE_WALL;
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
                if (next >= tiles || map->tiles[next] == TILE_WALL || visited_at[next]) continue;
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
