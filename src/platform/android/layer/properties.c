/* System properties, from a file with `NAME=VALUE` on each line. */
#include "layer.h"

#define MOST_PROPERTIES 32
/* Each with its last zero. */
#define LONGEST_NAME 32
#define LONGEST_VALUE 92

static struct property {
    const char *name, *value;
} properties[MOST_PROPERTIES];
static size_t property_count;

const struct property *bionic___system_property_find(const char *name) {
    for (size_t index = 0; index < property_count; index++) {
        if (!strcmp(properties[index].name, name)) return &properties[index];
    }
    return NULL;
}

int bionic___system_property_read(const struct property *property, char *name, char *value) {
    if (name) bionic_strlcpy(name, property->name, LONGEST_NAME);
    bionic_strlcpy(value, property->value, LONGEST_VALUE);
    return strlen(value);
}

int bionic___system_property_get(const char *name, char *value) {
    const struct property *property = bionic___system_property_find(name);
    return bionic___system_property_read(property ? property : &(struct property){name, ""}, NULL, value);
}

void bionic___system_property_read_callback(const struct property *property,
                                            void (*take)(void *, const char *, const char *, uint32_t), void *cookie) {
    take(cookie, property->name, property->value, 0);
}

int bionic___system_property_foreach(void (*visit)(const struct property *, void *), void *cookie) {
    for (size_t index = 0; index < property_count; index++) visit(&properties[index], cookie);
    return 0;
}

int bionic_android_get_device_api_level(void) {
    return api_level;
}

void start_properties(const char *path) {
    char *rest = read_own_file(path);
    for (char *line; property_count < MOST_PROPERTIES && (line = strsep(&rest, "\n")) && *line;) {
        const char *name = strsep(&line, "=");
        properties[property_count++] = (struct property){name, line};
    }
    api_level = atoi(bionic___system_property_find("ro.build.version.sdk")->value);
}
