/* maze [SIDE]: a game for one finger. A swipe slides the player along, as far as the next turning. */
#include <emscripten.h>
#include <emscripten/html5.h>
#include <stdio.h>
#include <stdlib.h>

#include "map.h"

enum { COLUMNS_SHOWN = 15, WALL = 0x22304a, FLOOR = 0xf4ead5, TRAIL = 0xf6c177, PLAYER = 0xd7263d, EXIT = 0x2a9d8f };

static Map map;
static int column, row, touch_x, touch_y;

/* Returns how many rows of tiles fit the screen. */
EM_JS(int, fill_screen, (int columns), {
    var canvas = document.getElementById('canvas');
    canvas.width = innerWidth;
    canvas.height = innerHeight;
    return Math.ceil(innerHeight * columns / innerWidth);
})

EM_JS(void, paint, (int x, int y, int columns, int colour), {
    var canvas = document.getElementById('canvas'), pen = canvas.getContext('2d'), side = canvas.width / columns;
    pen.fillStyle = '#' + colour.toString(16);
    pen.fillRect(Math.floor(x * side), Math.floor(y * side), Math.ceil(side), Math.ceil(side));
})

static int is_exit(int x, int y) {
    return x == (int)map.side - 1 && y == (int)map.side - 1;
}

static int colour_at(int x, int y) {
    if (!map_is_open(&map, x, y)) return WALL;
    if (x == column && y == row) return PLAYER;
    if (is_exit(x, y)) return EXIT;
    return map.tiles[y * map.side + x] == TILE_WALKED ? TRAIL : FLOOR;
}

/* It shows the screenful of the maze that the player is in, with the outer wall. */
static void draw(void) {
    int rows = fill_screen(COLUMNS_SHOWN);
    int left = (column + 1) / COLUMNS_SHOWN * COLUMNS_SHOWN - 1, top = (row + 1) / rows * rows - 1;
    for (int y = 0; y < rows; y++) {
        for (int x = 0; x < COLUMNS_SHOWN; x++) paint(x, y, COLUMNS_SHOWN, colour_at(left + x, top + y));
    }
}

static void slide(int right, int down) {
    while (map_is_open(&map, column + right, row + down)) {
        map.tiles[row * map.side + column] = TILE_WALKED;
        column += right;
        row += down;
        if (map_is_open(&map, column + down, row + right) || map_is_open(&map, column - down, row - right)) break;
    }
    draw();
    printf(is_exit(column, row) ? "escaped at %d, %d\n" : "now at %d, %d\n", column, row);
}

static EM_BOOL on_touch(int type, const EmscriptenTouchEvent *event, void *unused) {
    (void)unused;
    int x = event->touches[0].clientX, y = event->touches[0].clientY;
    if (type == EMSCRIPTEN_EVENT_TOUCHSTART) {
        touch_x = x;
        touch_y = y;
    } else if (abs(x - touch_x) > abs(y - touch_y)) {
        slide(x > touch_x ? 1 : -1, 0);
    } else {
        slide(0, y > touch_y ? 1 : -1);
    }
    return EM_TRUE;
}

int main(int argc, char **argv) {
    int side = argc > 1 ? atoi(argv[1]) : 13;
    if (side < 3 || side > 8191 || side % 2 == 0) {
        fputs("a maze is an odd number of tiles wide, from 3 to 8191\n", stderr);
        return 2;
    }
    int32_t steps = map_generate(&map, side, 7) ? map_steps_to_exit(&map) : -1;
    if (steps <= 0) {
        fputs("could not load the level\n", stderr);
        return 1;
    }

    emscripten_set_touchstart_callback("#canvas", NULL, EM_FALSE, on_touch);
    emscripten_set_touchend_callback("#canvas", NULL, EM_FALSE, on_touch);
    draw();
    printf("the exit is %d steps away\n", (int)steps);
    emscripten_exit_with_live_runtime();
}
