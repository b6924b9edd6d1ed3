#ifndef BLIT_H
#define BLIT_H

#include <stddef.h>
#include <stdint.h>

enum { TILE_SIDE = 8 };

/* Copies a tile of 8 by 8 pixels to a screen whose rows are `stride` pixels apart. */
void blit_tile(uint32_t *screen, const uint32_t *tile, size_t stride);

#endif
