/* Prints what the log, the properties and the assets give it. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/types.h>
#include <syslog.h>
#include <unistd.h>

int __android_log_write(int priority, const char *tag, const char *text);
int __android_log_print(int priority, const char *tag, const char *format, ...);
int __android_log_vprint(int priority, const char *tag, const char *format, va_list values);
int __android_log_buf_write(int buffer, int priority, const char *tag, const char *text);
int __android_log_buf_print(int buffer, int priority, const char *tag, const char *format, ...);
int __android_log_is_loggable(int priority, const char *tag, int least);
void android_set_abort_message(const char *text);
int android_get_device_api_level(void);
int ATrace_isEnabled(void);

int __system_property_get(const char *name, char *value);
const void *__system_property_find(const char *name);
int __system_property_read(const void *property, char *name, char *value);
void __system_property_read_callback(const void *property, void (*take)(void *, const char *, const char *, unsigned), void *);
int __system_property_foreach(void (*visit)(const void *property, void *cookie), void *cookie);

void *AAssetManager_fromJava(void *env, void *object);
void *AAssetManager_open(void *manager, const char *name, int mode);
void *AAssetManager_openDir(void *manager, const char *name);
const char *AAssetDir_getNextFileName(void *folder);
void AAssetDir_rewind(void *folder);
void AAssetDir_close(void *folder);
int AAsset_read(void *asset, void *to, size_t size);
off_t AAsset_seek(void *asset, off_t offset, int whence);
off64_t AAsset_seek64(void *asset, off64_t offset, int whence);
off_t AAsset_getLength(void *asset);
off_t AAsset_getRemainingLength(void *asset);
const char *AAsset_getBuffer(void *asset);
int AAsset_isAllocated(void *asset);
int AAsset_openFileDescriptor(void *asset, off_t *start, off_t *length);
int AAsset_openFileDescriptor64(void *asset, off64_t *start, off64_t *length);
void AAsset_close(void *asset);

static void log_twice(const char *format, ...) {
    va_list values, again;
    va_start(values, format);
    va_copy(again, values);
    __android_log_vprint(5, "tag", format, values);
    vsyslog(LOG_ERR, format, again);
    va_end(again);
    va_end(values);
}

static void show_log(void) {
    __android_log_write(4, "tag", "plain\n");
    __android_log_print(3, "tag", "%d %.1f", __android_log_is_loggable(3, "tag", 4) + ATrace_isEnabled(), 1.5);
    __android_log_buf_write(0, 6, "tag", "buffer");
    __android_log_buf_print(0, 6, "tag", "buffer %d", 2);
    openlog("own", 0, 0);
    log_twice("%s", "list");
    syslog(LOG_INFO, "system %d", 3);
    closelog();
    android_set_abort_message("unused");
}

static void show_property(void *cookie, const char *name, const char *value, unsigned serial) {
    printf("%s %s=%s %u\n", (const char *)cookie, name, value, serial);
}

static void count_property(const void *property, void *count) {
    *(int *)count += property != NULL;
}

static void show_properties(void) {
    char name[32], value[92];
    int count = 0;
    printf("level %d, ", android_get_device_api_level());
    printf("%d %s, ", __system_property_get("ro.build.version.release", value), value);
    printf("%d, ", __system_property_get("no.such", value));
    __system_property_read(__system_property_find("ro.product.cpu.abi"), name, value);
    __system_property_foreach(count_property, &count);
    printf("%s=%s, %s\n", name, value, count > 3 ? "more" : "few");
    __system_property_read_callback(__system_property_find("ro.product.model"), show_property, "called");
}

static void show_assets(void) {
    void *manager = AAssetManager_fromJava(NULL, NULL), *folder = AAssetManager_openDir(manager, "levels");
    AAssetDir_getNextFileName(folder);
    AAssetDir_rewind(folder);
    for (const char *name; (name = AAssetDir_getNextFileName(folder));) printf("%s ", name);
    AAssetDir_close(folder);

    void *asset = AAssetManager_open(manager, "levels/1.txt", 0);
    char text[8] = {0};
    AAsset_seek(asset, 1, SEEK_SET);
    AAsset_seek64(asset, 1, SEEK_CUR);
    int count = AAsset_read(asset, text, 3);
    printf("%d %s %ld %ld %.2s ", count, text, AAsset_getLength(asset), AAsset_getRemainingLength(asset), AAsset_getBuffer(asset));
    off_t start, length;
    off64_t long_start, long_length;
    int file = AAsset_openFileDescriptor(asset, &start, &length);
    close(AAsset_openFileDescriptor64(asset, &long_start, &long_length));
    printf("%zd %d ", pread(file, text, sizeof text, start), length == long_length && !AAsset_isAllocated(asset));
    close(file);
    AAsset_close(asset);
    printf("%d\n", !AAssetManager_open(manager, "none", 0) && !AAssetManager_open(manager, "../contents", 0));
}

__attribute__((constructor)) static void show_all(void) {
    show_log();
    show_properties();
    show_assets();
}
