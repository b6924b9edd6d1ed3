/* arcade FRAMES [tidy]: holds memory in ways that grow and ways that do not. With 0 frames it never exits. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __EMSCRIPTEN__
#include <emscripten.h>
#endif

static void *volatile sink;
static void *sprites[200], *voices[8], *glyphs[20];
static char *history;
static size_t history_size;
static int frames, is_tidy;

static void *need(size_t size) {
    void *block = malloc(size);
    if (!block) exit(3);
    return sink = block;
}

static void load_sprites(void) {
    for (int i = 0; i < 200; i++) sprites[i] = need(1000);
}

static void cache_glyph(void) {
    if (frames < 20) glyphs[frames] = need(500);
}

static void mix_voice(void) {
    free(voices[frames % 8]);
    voices[frames % 8] = need(1000 + frames * 7919 % 1000);
}

static void lose_particle(void) {
    need(32 << 10);
}

static void name_enemy(void) {
    sink = strdup(frames % 2 ? "wasp" : "crab");
}

static void log_move(void) {
    if ((size_t)frames * 64 >= history_size) history = realloc(history, history_size = 2 * history_size + 64);
    sink = history;
}

static void frame(void) {
    void *scratch = need(100 << 10);
    cache_glyph();
    mix_voice();
    if (!is_tidy) {
        lose_particle();
        name_enemy();
        log_move();
    }
    free(scratch);
    if (++frames == 100) printf("wave %d cleared\n", 1);
}

int main(int argc, char **argv) {
    int last = argc > 1 ? atoi(argv[1]) : 0;
    is_tidy = argc > 2;
    load_sprites();
#ifdef __EMSCRIPTEN__
    if (last == 0) emscripten_set_main_loop(frame, 0, 1);
#endif
    while (last == 0 || frames < last) frame();
    return 0;
}
