/* The start and end of the program, and the processes that it starts. */
#include "watcher.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Address space for the report and a ledger after it. */
#define LONGEST_REPORT (32 << 20)

int __cxa_atexit(void (*function)(void *), void *argument, void *library);

struct report *report;
struct options options;
static char report_path[PATH_MAX];

uint64_t number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : 0;
}

void lengthen_report(size_t size) {
    if (size > LONGEST_REPORT || truncate(report_path, size)) abort();
}

void set_up(void) {
    static struct report until_mapped;
    if (report) return;
    report = &until_mapped;
    options = (struct options){
        .cap = number_in("HANDHELD_CAP"),
        .stack = number_in("HANDHELD_STACK"),
        .thread_stack = number_in("HANDHELD_THREAD_STACK"),
        .page = number_in("HANDHELD_PAGE"),
        .copes = number_in("HANDHELD_COPES"),
        .aot_only = number_in("HANDHELD_AOT_ONLY"),
        .tags_pointers = number_in("HANDHELD_TAGS"),
    };
    int saved_errno = errno;
    const char *name = getenv("HANDHELD_REPORT");
    int file = name ? open(name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : -1;
    void *mapped = REAL(mmap)(NULL, LONGEST_REPORT, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    /* By its whole path, as the program may change its folder or close every file. */
    if (mapped == MAP_FAILED || !realpath(name, report_path)) {
        perror("the watcher cannot write its report");
        REAL(_exit)(125);
    }
    close(file);
    lengthen_report(sizeof *report);
    report = memcpy(mapped, report, sizeof *report);
    start_heap();
    errno = saved_errno;
}

bool forbids(int protection) {
    set_up();
    if (!options.aot_only || !(protection & PROT_EXEC)) return false;
    report->made_code = true;
    errno = EPERM;
    return true;
}

static void note_other_process(void) {
    report->started_others = true;
}

/* A child keeps the cap, but what it uses is not its parent's. */
static void leave_report(void) {
    struct report copy = *report;
    note_other_process();
    REAL(mmap)(report, LONGEST_REPORT, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    *report = copy;
    ledger_close(false);
}

/* Some programs find the auxiliary vector at the end of the environment, so the gap is filled with entries for that. */
static void hide_variables(char **environment) {
    const char *ours[] = {"CAP",    "STACK", "THREAD_STACK", "PAGE",  "COPES",  "AOT_ONLY", "TAGS",   "REPORT",
                          "UNTIL", "CORES", "HWCAP",        "HWCAP2", "ID_CAPS", "CPUINFO", "RUNTIME", "COMPILED"};
    char **kept = environment, **end = environment;
    for (; *end; end++) {
        bool is_ours = !strncmp(*end, "LD_PRELOAD=", 11);
        for (size_t index = 0; index < sizeof ours / sizeof *ours && !strncmp(*end, "HANDHELD_", 9); index++) {
            size_t length = strlen(ours[index]);
            is_ours |= !strncmp(*end + 9, ours[index], length) && (*end)[9 + length] == '=';
        }
        if (!is_ours) *kept++ = *end;
    }
    /* Those come in pairs of words. */
    if ((end - kept) % 2) *kept++ = "_=";
    *kept = NULL;
    while (kept < end) *++kept = (char *)AT_IGNORE;
}

/* Where instructions are counted, qemu's plugin sees these arguments. Otherwise the call does nothing. */
enum event { WORK_STARTS = 1, WORK_ENDS };
static void tell_counter(enum event event) {
    const long sign = 0x68616e64;
    REAL(syscall)(SYS_getppid, sign, sign, (long)event);
}

static void after_destructors(void *unused) {
    (void)unused;
    finish();
}

/* The native watcher is linked to start before all other libraries, even the one that sets `environ`. */
__attribute__((constructor)) static void before_main(int count, char **arguments, char **environment) {
    (void)count, (void)arguments;
    if (!environ) environ = environment;
    set_up();
    const char *until = getenv("HANDHELD_UNTIL");
    if (until) start_until(until);
    start_system(environment);
    hide_variables(environ);
    pthread_atfork(NULL, NULL, leave_report);
    /* It is registered before the loader's own, and so runs after the destructors of all libraries. */
    __cxa_atexit(after_destructors, NULL, NULL);
    start_stacks();
    tell_counter(WORK_STARTS);
}

void finish(void) {
    if (!report) return;
    tell_counter(WORK_ENDS);
    measure();
    report->finished = true;
    pass_output_on();
}

EXPORT void _exit(int status) {
    finish();
    REAL(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status) {
    _exit(status);
}

EXPORT pid_t vfork(void) {
    return fork();
}

EXPORT int system(const char *command) {
    note_other_process();
    return REAL(system)(command);
}

EXPORT FILE *popen(const char *command, const char *mode) {
    note_other_process();
    return REAL(popen)(command, mode);
}

#define SPAWNER(name)                                                                              \
    EXPORT int name(pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,  \
                    const posix_spawnattr_t *attributes, char *const args[], char *const env[]) {  \
        note_other_process();                                                                      \
        return REAL(name)(child, program, actions, attributes, args, env);                         \
    }
SPAWNER(posix_spawn)
SPAWNER(posix_spawnp)
