/* Runs a Java driver in OpenJDK's JVM, whose own calls go to glibc past the watcher. */
#include "layer.h"

#include <dirent.h>
#include <ftw.h>
#include <limits.h>

/* What the JVM keeps free below a Java method's frame, what it guards, and what glibc takes from a stack. */
#define JAVA_ROOM (384 << 10)
#ifdef __arm__
/* Debian's JVM for armel is Zero, which takes half of a stack for Java's own frames. */
#define STACK_SHARES 2
#else
#define STACK_SHARES 1
#endif
#define JNI_VERSION_1_6 0x10006

/* JNI's functions have fixed places in its tables, so no header is needed. */
typedef void *const **jni_table;
#define JNI(table, place, type) ((type)(*(table))[place])
enum {
    FIND_CLASS = 6,
    EXCEPTION_DESCRIBE = 16,
    GET_STATIC_METHOD_ID = 113,
    CALL_STATIC_VOID_METHOD = 141,
    NEW_STRING_UTF = 167,
    NEW_OBJECT_ARRAY = 172,
    SET_OBJECT_ARRAY_ELEMENT = 174,
    EXCEPTION_CHECK = 228,
};
enum { DESTROY_JAVA_VM = 3 };

struct jvm_option {
    const char *text;
    void *more;
};

struct jvm_arguments {
    int version, count;
    const struct jvm_option *options;
    unsigned char ignores_unknown;
};

bool (*java_fault_handler)(int, siginfo_t *, void *);

static void *jvm_library;
static const char *classes_folder, *main_file, *main_class_name;
static struct java_hooks jvm_own;
static int (*jvm_handle_signal)(int, siginfo_t *, void *, int aborts);
static const char *jre_folder;

/* A JVM faults on purpose, as for a null reference. */
static bool offer_fault_to_jvm(int signal, siginfo_t *fault, void *context) {
    return fault->si_code > 0 && jvm_handle_signal(signal, fault, context, false);
}

static void *load_for_java(const char *path, unsigned char throws) {
    if (starts_with(path, jre_folder)) return jvm_own.load(path, throws);
    void *library = bionic_dlopen(path, RTLD_LAZY);
    /* Java then throws an UnsatisfiedLinkError, which does not say why. */
    if (!library) fprintf(stderr, "%s\n", bionic_dlerror());
    return library;
}

static void *find_for_java(void *library, const char *name) {
    for (const struct image *image = images; image; image = image->next) {
        if (image == library) return bionic_dlsym(library, name);
    }
    return jvm_own.find(library, name);
}

/* The class lies in a folder for its package, which only the source has told. */
static int find_main_class(const char *path, const struct stat64 *facts, int type, struct FTW *place) {
    (void)facts, (void)type;
    if (strcmp(path + place->base, main_file)) return 0;
    const char *name = path + strlen(classes_folder) + 1;
    main_class_name = own_text("%.*s", (int)(strlen(name) - strlen(".class")), name);
    return 1;
}

static const char *with_jars(const char *class_path, const char *folder) {
    struct dirent64 **entries;
    int count = scandir64(folder, &entries, NULL, alphasort64);
    for (int index = 0; index < count; index++) {
        const char *name = entries[index]->d_name;
        if (*name != '.') class_path = own_text("%s:%s/%s", class_path, folder, name);
    }
    return class_path;
}

static jni_table create_jvm(jni_table *vm) {
    const char *class_path = own_text("-Djava.class.path=%s", classes_folder);
    class_path = with_jars(class_path, own_text("%s/../jars", classes_folder));
    const struct jvm_option options[] = {
        {with_jars(class_path, own_text("%s/classes", app_folder)), NULL},
        {own_text("-Djava.library.path=%s/lib", app_folder), NULL},
        {"-Dfile.encoding=UTF-8", NULL},
        {"-Dsun.stdout.encoding=UTF-8", NULL},
        {"-Dsun.stderr.encoding=UTF-8", NULL},
        {own_text("-Xss%zuk", STACK_SHARES * (thread_stack_size() + JAVA_ROOM) >> 10), NULL},
        /* A compiler only costs time under qemu, and so does each further thread. */
        {"-Xint", NULL},
        {"-XX:+UseSerialGC", NULL},
        {"-XX:-UsePerfData", NULL},
        {"-XX:-UseContainerSupport", NULL},
        {"-Xmx512m", NULL},
        /* The watcher keeps its handlers, and offers each fault to the JVM. */
        {"-XX:+AllowUserSignalHandlers", NULL},
        {"-Xrs", NULL},
    };
    struct jvm_arguments arguments = {JNI_VERSION_1_6, COUNT(options), options, true};
    int (*create)(jni_table *, jni_table *, void *) = dlsym(jvm_library, "JNI_CreateJavaVM");
    jni_table env = NULL;
    if (!create || create(vm, &env, &arguments)) halt(UNFIT, "the JVM did not start", "");
    return env;
}

static void *arguments_for_main(jni_table env) {
    void *type = JNI(env, FIND_CLASS, void *(*)(jni_table, const char *))(env, "java/lang/String");
    void *array = JNI(env, NEW_OBJECT_ARRAY, void *(*)(jni_table, int, void *, void *))(env, start_count - 1, type, NULL);
    for (int index = 1; index < start_count; index++) {
        void *text = JNI(env, NEW_STRING_UTF, void *(*)(jni_table, const char *))(env, start_arguments[index]);
        JNI(env, SET_OBJECT_ARRAY_ELEMENT, void (*)(jni_table, void *, int, void *))(env, array, index - 1, text);
    }
    return array;
}

static void *run_main(void *unused) {
    (void)unused;
    jni_table vm, env = create_jvm(&vm);
    size_t for_java = (STACK_SHARES - 1) * (main_stack_size() + JAVA_ROOM / 2);
    set_own_stack(main_stack_size() + for_java);
    become_main_thread(for_java);

    void *type = JNI(env, FIND_CLASS, void *(*)(jni_table, const char *))(env, main_class_name);
    void *(*find_method)(jni_table, void *, const char *, const char *) = (*env)[GET_STATIC_METHOD_ID];
    void *method = type ? find_method(env, type, "main", "([Ljava/lang/String;)V") : NULL;
    if (method) {
        JNI(env, CALL_STATIC_VOID_METHOD, void (*)(jni_table, void *, void *, ...))(env, type, method, arguments_for_main(env));
    }
    if (JNI(env, EXCEPTION_CHECK, unsigned char (*)(jni_table))(env)) {
        JNI(env, EXCEPTION_DESCRIBE, void (*)(jni_table))(env);
        end_as_app(1);
    }
    /* It waits for the threads that `main` has started. */
    JNI(vm, DESTROY_JAVA_VM, int (*)(jni_table))(vm);
    end_as_app(0);
}

void run_java(const char *jvm, const char *classes, const char *main_class, struct java_hooks *hooks) {
    char path[PATH_MAX];
    classes_folder = own_text("%s", realpath(classes, path) ? path : classes);
    main_file = own_text("%s.class", main_class);
    if (nftw64(classes_folder, find_main_class, 16, 0) != 1) halt(NO_SYMBOL, main_class, "");

    prepare_for_java();
    jvm_library = realpath(jvm, path) ? dlopen(path, RTLD_NOW | RTLD_GLOBAL) : NULL;
    if (!jvm_library) halt(UNFIT, own_text("the JVM cannot be loaded: %s", dlerror()), "");
    /* It lies in lib/server or the like. */
    for (int level = 0; level < 2; level++) *strrchr(path, '/') = '\0';
    jre_folder = own_text("%s/", path);

    jvm_own = (struct java_hooks){dlsym(jvm_library, "JVM_LoadLibrary"), dlsym(jvm_library, "JVM_FindLibraryEntry")};
    *hooks = (struct java_hooks){load_for_java, find_for_java};
    jvm_handle_signal = dlsym(jvm_library, "JVM_handle_linux_signal");
    java_fault_handler = offer_fault_to_jvm;

    /* The JVM cannot tell where a process's first stack ends. */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SHARES * (align_up(main_stack_size(), HOST_PAGE) + JAVA_ROOM));
    pthread_t thread;
    if (pthread_create(&thread, &attributes, run_main, NULL)) halt(UNFIT, "the JVM's thread did not start", "");
    for (;;) pause();
}
