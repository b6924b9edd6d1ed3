/* The work of scene.c. */
unsigned shade(unsigned pixels) {
    volatile unsigned colour = 1;
    while (pixels--) colour = colour * 33 + pixels;
    return colour;
}
