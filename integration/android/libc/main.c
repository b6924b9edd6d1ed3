#include "check.h"

#include <locale.h>
#include <signal.h>
#include <sys/wait.h>

pid_t quiet_child(void) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
    }
    return child;
}

int has_aborted(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
}

int main(void) {
    TEXT(setlocale(LC_CTYPE, "C.UTF-8"));
    check_text();
    check_streams();
    check_signals();
    check_system();
#ifdef __ANDROID__
    check_android();
#endif
    check_threads();
    puts("done");
    return 0;
}
