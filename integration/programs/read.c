/* read FILE...: prints the first line of each. */
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        char line[100];
        FILE *file = fopen(argv[i], "r");
        if (!file) return 4;
        if (fgets(line, sizeof line, file)) printf("[%s]", line);
        fclose(file);
    }
    puts("");
    return getchar() != EOF;
}
