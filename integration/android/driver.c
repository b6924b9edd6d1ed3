#include <stdio.h>

int sdk_play(const char *name);

int main(int count, char **arguments) {
    int result = count == 2 ? sdk_play(arguments[1]) : 1;
    printf("gave %d\n", result);
    return result != 0;
}
