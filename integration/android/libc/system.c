#include "check.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <fenv.h>
#include <link.h>
#include <netdb.h>
#include <pthread.h>
#include <pwd.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

static int forks;

static void count_fork(void) {
    forks++;
}

static int status_of_shell(int way) {
    char *const arguments[] = {"sh", "-c", "exit 3", NULL};
    pid_t child = quiet_child();
    if (child == 0 && way == 0) execv("/bin/sh", arguments);
    if (child == 0 && way == 1) execve("/bin/sh", arguments, (char *const[]){NULL});
    if (child == 0) execvp("sh", arguments);
    int status;
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
}

static void check_addresses(void) {
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV | AI_CANONNAME, .ai_socktype = SOCK_STREAM}, *found;
    SHOW(getaddrinfo("127.0.0.1", "80", &hints, &found));
    SHOW(ntohs(((struct sockaddr_in *)found->ai_addr)->sin_port) + found->ai_family);
    TEXT(found->ai_canonname);
    char host[32], service[8];
    SHOW(getnameinfo(found->ai_addr, found->ai_addrlen, host, 32, service, 8, NI_NUMERICHOST | NI_NUMERICSERV));
    TEXT(strcat(host, service));
    freeaddrinfo(found);
    SHOW(getaddrinfo("127.0.0.1", "http", &hints, &found) == EAI_NONAME);
    TEXT(gai_strerror(EAI_NONAME));
    SHOW(getprotobynumber(999) == NULL);
}

static int holds_own_code(struct dl_phdr_info *object, size_t size, void *address) {
    (void)size;
    for (int index = 0; index < object->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[index];
        if (segment->p_type == PT_LOAD && (uintptr_t)address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            return (uintptr_t)object->dlpi_phdr == getauxval(AT_PHDR) ? 2 : 1;
        }
    }
    return 0;
}

static void check_loader(void) {
    SHOW(dl_iterate_phdr(holds_own_code, &forks));
    SHOW(dlopen("libnone.so", RTLD_NOW) == NULL);
    SHOW(strstr(dlerror(), "libnone.so") != NULL);
    SHOW(dlerror() == NULL);
    void *own = dlopen(NULL, RTLD_NOW);
    size_t (*length)(const char *) = dlsym(own, "strlen");
    SHOW(length("four") + (dlsym(RTLD_DEFAULT, "nothing") == NULL));
    SHOW(dlclose(own));
    Dl_info info;
    SHOW(dladdr(&forks, &info) && (char *)info.dli_fbase < (char *)&forks);
}

void check_system(void) {
    struct stat64 facts;
    SHOW(access("/dev/null", W_OK) + stat64("/dev/null", &facts) + S_ISCHR(facts.st_mode));
    SHOW(access("none", F_OK) + stat64("none", &facts) + errno);
    SHOW(sysconf(_SC_PAGESIZE));
    SHOW(sysconf(_SC_NPROCESSORS_ONLN));
    SHOW(sysconf(_SC_CLK_TCK));
    SHOW(getauxval(AT_HWCAP));
    struct rlimit limit;
    SHOW(getrlimit(RLIMIT_NOFILE, &limit) + limit.rlim_cur);
    struct passwd entry, *found;
    char texts[1024];
    SHOW(getpwuid(0)->pw_dir[0] + getpwuid_r(0, &entry, texts, sizeof texts, &found));
    SHOW(found->pw_shell[0] + found->pw_uid);

    volatile float one = 1, three = 3, below = one / three;
    SHOW(fesetround(FE_UPWARD) + (fegetround() == FE_UPWARD));
    SHOW(-one / three > -below);
    fesetround(FE_TONEAREST);

    SHOW(pthread_atfork(count_fork, count_fork, NULL));
    for (int way = 0; way < 3; way++) SHOW(status_of_shell(way));
    SHOW(forks);
    check_addresses();
    check_loader();
}
