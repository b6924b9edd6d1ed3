/* Draws a scrolling map with the blitter, and checks each pixel against the tile that it should come from. */
#include <stdio.h>

#include "blit.h"

enum { WIDTH = 320, HEIGHT = 240, TILE_KINDS = 16, FRAMES = 30 };

static uint32_t screen[HEIGHT][WIDTH], tiles[TILE_KINDS][TILE_SIDE][TILE_SIDE];

static int kind_at(int x, int y, int frame) {
    return (x / TILE_SIDE * 7 + y / TILE_SIDE * 3 + frame) % TILE_KINDS;
}

static void draw(int frame) {
    for (int y = 0; y < HEIGHT; y += TILE_SIDE)
        for (int x = 0; x < WIDTH; x += TILE_SIDE) blit_tile(&screen[y][x], tiles[kind_at(x, y, frame)][0], WIDTH);
}

static int matches(int frame) {
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            if (screen[y][x] != tiles[kind_at(x, y, frame)][y % TILE_SIDE][x % TILE_SIDE]) return 0;
    return 1;
}

int main(void) {
    for (uint32_t kind = 0; kind < TILE_KINDS; kind++)
        for (uint32_t y = 0; y < TILE_SIDE; y++)
            for (uint32_t x = 0; x < TILE_SIDE; x++) tiles[kind][y][x] = 0xff000000u | kind << 20 | y << 13 | x << 5;
    for (int frame = 0; frame < FRAMES; frame++) {
        draw(frame);
        if (!matches(frame)) {
            printf("frame %d is wrong\n", frame);
            return 1;
        }
    }
    puts("every frame matches");
    return 0;
}
