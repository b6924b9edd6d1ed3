/* A library that is loaded before a program, and tells handheld where its time goes. src/task/profile/messages.rs listens. */
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
/* The function that ours of the same name hides. */
#define REAL(name)                                  \
    ({                                              \
        static __typeof__(name) *real;              \
        if (!real) real = dlsym(RTLD_NEXT, #name);  \
        real;                                       \
    })

/* Files that handheld leaves open: a socket that keeps messages whole, and the memory of the slots. */
enum { CHANNEL = 500, SLOTS_FILE };
enum message { HELLO, REGISTERS, CALLS, NAME, STACK, UNTIL, LOADED };

/* Each message is a kind, a number, and then two stretches of bytes. False if one of those could not be read. */
bool tell(enum message kind, uint64_t number, const void *first, size_t first_size, const void *rest, size_t rest_size);
/* Lets handheld see the files that have been mapped since the start, as the program may have ended by the time that it looks. */
void tell_of_libraries(void);
/* Each way of profiling has its own. It is called before handheld hears of the program. */
void start(void);
