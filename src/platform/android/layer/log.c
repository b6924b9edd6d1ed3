/* liblog and syslog. Each line goes to stdout as `logcat -v tag` shows it, so that a run can expect it. */
#include "layer.h"

/* Android cuts a formatted message off here. */
#define LONGEST_MESSAGE 1024
enum { LOG_LEVEL_DEBUG = 3, LOG_LEVEL_INFO, LOG_LEVEL_WARN, LOG_LEVEL_ERROR, LOG_LEVEL_FATAL };

int bionic___android_log_write(unsigned priority, const char *tag, const char *text) {
    static const char letters[] = "??VDIWEF";
    int saved_errno = errno;
    size_t length = strlen(text);
    const char *end = length > 0 && text[length - 1] == '\n' ? "" : "\n";
    printf("%c/%s: %s%s", priority < strlen(letters) ? letters[priority] : '?', tag ? tag : "", text, end);
    fflush(stdout);
    errno = saved_errno;
    return 1;
}

int bionic___android_log_vprint(int priority, const char *tag, const char *format, va_list values) {
    char text[LONGEST_MESSAGE];
    vsnprintf(text, sizeof text, format, values);
    return bionic___android_log_write(priority, tag, text);
}

#define PASS_ON(last, call)      \
    va_list values;              \
    va_start(values, last);      \
    call;                        \
    va_end(values)

int bionic___android_log_print(int priority, const char *tag, const char *format, ...) {
    PASS_ON(format, bionic___android_log_vprint(priority, tag, format, values));
    return 1;
}

int bionic___android_log_buf_write(int buffer, int priority, const char *tag, const char *text) {
    (void)buffer;
    return bionic___android_log_write(priority, tag, text);
}

int bionic___android_log_buf_print(int buffer, int priority, const char *tag, const char *format, ...) {
    (void)buffer;
    PASS_ON(format, bionic___android_log_vprint(priority, tag, format, values));
    return 1;
}

_Noreturn void bionic___android_log_assert(const char *condition, const char *tag, const char *format, ...) {
    if (format) {
        PASS_ON(format, bionic___android_log_vprint(LOG_LEVEL_FATAL, tag, format, values));
    } else {
        bionic___android_log_print(LOG_LEVEL_FATAL, tag, "Assertion failed: %s", condition ? condition : "");
    }
    abort();
}

int bionic___android_log_is_loggable(int priority, const char *tag, int least) {
    (void)tag;
    return priority >= least;
}

void bionic_android_set_abort_message(const char *text) {
    fprintf(stderr, "Abort message: '%s'\n", text);
}

static const char *syslog_tag;

void bionic_openlog(const char *tag) {
    syslog_tag = tag;
}

void bionic_closelog(void) {
    syslog_tag = NULL;
}

void bionic_vsyslog(int priority, const char *format, va_list values) {
    /* From LOG_EMERG to LOG_DEBUG. */
    static const int levels[] = {LOG_LEVEL_ERROR, LOG_LEVEL_ERROR, LOG_LEVEL_ERROR, LOG_LEVEL_ERROR,
                                 LOG_LEVEL_WARN,  LOG_LEVEL_INFO,  LOG_LEVEL_INFO,  LOG_LEVEL_DEBUG};
    bionic___android_log_vprint(levels[priority & 7], syslog_tag ? syslog_tag : bionic_getprogname(), format, values);
}

void bionic_syslog(int priority, const char *format, ...) {
    PASS_ON(format, bionic_vsyslog(priority, format, values));
}

/* Nothing records a trace, so each of those functions does nothing, and says that tracing is off. */
int bionic_ATrace_isEnabled(void) {
    return false;
}
