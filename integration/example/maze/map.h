#ifndef MAP_H
#define MAP_H

#include <stdint.h>

enum { TILE_WALL, TILE_FLOOR, TILE_WALKED };

/* A square of tiles. The player starts in the first corner, and leaves by the last. */
typedef struct {
    uint32_t side;
    uint8_t *tiles;
} Map;

/* Returns 0 if there is no memory for it. */
int map_generate(Map *map, uint32_t side, uint32_t seed);

/* Outside the map, there is only wall. */
int map_is_open(const Map *map, int column, int row);

/* The length of the shortest way out: 0 if there is none, and -1 if there is no memory for the search. */
int32_t map_steps_to_exit(const Map *map);

#endif
