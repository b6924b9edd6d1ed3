/* The package's assets, which lie unpacked in the app's folder. */
#include "layer.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct asset {
    int file;
    off64_t length, position;
    void *mapped;
};

struct asset_folder {
    struct dirent64 **entries;
    int count, next;
};

/* There is one manager, whatever object Java gives for it. */
const void *bionic_AAssetManager_fromJava(void) {
    static const char manager;
    return &manager;
}

/* A package's names have no `..` and no slash at their start, so such a name matches none. */
static bool find_asset(char path[PATH_MAX], const char *name) {
    bool leaves_folder = *name == '/' || starts_with(name, "../") || strstr(name, "/../");
    return !leaves_folder && snprintf(path, PATH_MAX, "%s/assets/%s", app_folder, name) < PATH_MAX;
}

struct asset *bionic_AAssetManager_open(const void *manager, const char *name) {
    (void)manager;
    char path[PATH_MAX];
    struct stat64 facts;
    if (!find_asset(path, name) || stat64(path, &facts) || !S_ISREG(facts.st_mode)) return NULL;
    struct asset *asset = malloc(sizeof *asset);
    if (asset) *asset = (struct asset){.file = open64(path, O_RDONLY | O_CLOEXEC), .length = facts.st_size};
    return asset;
}

void bionic_AAsset_close(struct asset *asset) {
    if (asset->mapped) munmap(asset->mapped, asset->length);
    close(asset->file);
    free(asset);
}

int bionic_AAsset_read(struct asset *asset, void *to, size_t size) {
    ssize_t count = pread64(asset->file, to, size, asset->position);
    if (count > 0) asset->position += count;
    return count;
}

off64_t bionic_AAsset_seek64(struct asset *asset, off64_t offset, int whence) {
    if (whence == SEEK_CUR) offset += asset->position;
    if (whence == SEEK_END) offset += asset->length;
    if (offset < 0 || offset > asset->length) return -1;
    return asset->position = offset;
}

long bionic_AAsset_seek(struct asset *asset, long offset, int whence) {
    return bionic_AAsset_seek64(asset, offset, whence);
}

/* These two also stand for those whose result is shorter, as it comes in the same register. */
off64_t bionic_AAsset_getLength64(const struct asset *asset) {
    return asset->length;
}

off64_t bionic_AAsset_getRemainingLength64(const struct asset *asset) {
    return asset->length - asset->position;
}

const void *bionic_AAsset_getBuffer(struct asset *asset) {
    if (asset->length == 0) return "";
    if (!asset->mapped) asset->mapped = mmap(NULL, asset->length, PROT_READ, MAP_PRIVATE, asset->file, 0);
    if (asset->mapped == MAP_FAILED) asset->mapped = NULL;
    return asset->mapped;
}

int bionic_AAsset_isAllocated(void) {
    return false;
}

int bionic_AAsset_openFileDescriptor64(const struct asset *asset, off64_t *start, off64_t *length) {
    *start = 0;
    *length = asset->length;
    return dup(asset->file);
}

int bionic_AAsset_openFileDescriptor(const struct asset *asset, long *start, long *length) {
    *start = 0;
    *length = asset->length;
    return dup(asset->file);
}

static int is_file(const struct dirent64 *entry) {
    return entry->d_type != DT_DIR;
}

/* A folder that is not there is an empty one. */
struct asset_folder *bionic_AAssetManager_openDir(const void *manager, const char *name) {
    (void)manager;
    char path[PATH_MAX];
    struct asset_folder *folder = calloc(1, sizeof *folder);
    if (folder && find_asset(path, name)) folder->count = bionic_scandir(path, &folder->entries, is_file, alphasort64);
    return folder;
}

const char *bionic_AAssetDir_getNextFileName(struct asset_folder *folder) {
    return folder->next < folder->count ? folder->entries[folder->next++]->d_name : NULL;
}

void bionic_AAssetDir_rewind(struct asset_folder *folder) {
    folder->next = 0;
}

void bionic_AAssetDir_close(struct asset_folder *folder) {
    for (int index = 0; index < folder->count; index++) free(folder->entries[index]);
    free(folder->entries);
    free(folder);
}
