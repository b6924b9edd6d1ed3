/* Makes glibc's headers say what bionic's do, as far as the tests go. ndk.sh puts it before each source. */
#pragma once
#define _GNU_SOURCE 1
#include <features.h>
/* No function gets another name, or a body that reaches into glibc. */
#undef __REDIRECT
#undef __REDIRECT_NTH
#undef __REDIRECT_NTHNL
#undef __USE_EXTERN_INLINES
#define __REDIRECT(name, parameters, other) name parameters
#define __REDIRECT_NTH(name, parameters, other) name parameters __THROW
#define __REDIRECT_NTHNL(name, parameters, other) name parameters __THROWNL
#define __NO_CTYPE 1
#define __errno_location __errno
#define __sigsetjmp sigsetjmp

#include <dirent.h>
#include <dlfcn.h>
#include <fenv.h>
#include <fnmatch.h>
#include <langinfo.h>
#include <libgen.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <pwd.h>
#include <regex.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/statvfs.h>
#include <termios.h>
#include <uchar.h>
#include <unistd.h>
#include <wchar.h>

#ifdef __LP64__
#define WORDS(narrow, wide) wide
#else
#define WORDS(narrow, wide) narrow
#endif
#define OPAQUE(narrow, wide) struct { int32_t words[WORDS(narrow, wide)]; }

typedef OPAQUE(1, 10) bionic_mutex;
typedef OPAQUE(1, 12) bionic_cond;
typedef OPAQUE(10, 14) bionic_rwlock;
typedef OPAQUE(8, 8) bionic_barrier;
typedef OPAQUE(1, 4) bionic_sem;
typedef OPAQUE(1, 2) bionic_mbstate;
typedef struct { long words[WORDS(6, 7)]; } bionic_attr;
typedef struct { unsigned long bits; } bionic_sigset;
typedef struct { unsigned long bits[WORDS(2, 1)]; } sigset64_t;
typedef long bionic_jump[WORDS(64, 32)];
#define pthread_mutex_t bionic_mutex
#define pthread_cond_t bionic_cond
#define pthread_rwlock_t bionic_rwlock
#define pthread_barrier_t bionic_barrier
#define pthread_attr_t bionic_attr
#define pthread_mutexattr_t long
#define pthread_condattr_t long
#define sem_t bionic_sem
#define mbstate_t bionic_mbstate
#define sigset_t bionic_sigset
#define jmp_buf bionic_jump
#define sigjmp_buf bionic_jump
#define fpos_t long
#define fpos64_t long long
#define dirent dirent64
#undef setjmp
#undef basename
char *bionic_basename(const char *) __asm__("basename");
#define basename bionic_basename
#undef PTHREAD_MUTEX_INITIALIZER
#undef PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP
#undef PTHREAD_COND_INITIALIZER
#define PTHREAD_MUTEX_INITIALIZER {{0}}
#define PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP {{1 << 14}}
#define PTHREAD_COND_INITIALIZER {{0}}

#undef pthread_cleanup_push
#undef pthread_cleanup_pop
#define pthread_cleanup_push(function, argument) { void *cleanup[3]; __pthread_cleanup_push(cleanup, function, argument)
#define pthread_cleanup_pop(runs) __pthread_cleanup_pop(cleanup, runs); }

/* A structure that shares its name with a function gets another through a macro that leaves calls alone. */
#undef sa_handler
#undef sa_sigaction
#ifdef __LP64__
struct bionic_sigaction { int sa_flags; void (*sa_handler)(int); sigset_t sa_mask; void *sa_restorer; };
#else
struct bionic_sigaction { void (*sa_handler)(int); sigset_t sa_mask; int sa_flags; void *sa_restorer; };
#endif
struct bionic_statvfs {
    unsigned long f_bsize, f_frsize, f_blocks, f_bfree, f_bavail, f_files, f_ffree, f_favail, f_fsid, f_flag, f_namemax;
    uint32_t reserved[WORDS(0, 6)];
};
int bionic_sigaction(int, const void *, void *) __asm__("sigaction");
int bionic_statvfs(const char *, void *) __asm__("statvfs");
#define sigaction bionic_sigaction
#define statvfs bionic_statvfs
#ifdef __LP64__
struct sigaction64 { int sa_flags; void (*sa_handler)(int); sigset64_t sa_mask; void *sa_restorer; };
#else
struct sigaction64 { void (*sa_handler)(int); int sa_flags; void *sa_restorer; sigset64_t sa_mask; };
#endif

struct bionic_addrinfo {
    int ai_flags, ai_family, ai_socktype, ai_protocol;
    socklen_t ai_addrlen;
    char *ai_canonname;
    struct sockaddr *ai_addr;
    struct bionic_addrinfo *ai_next;
};
#define addrinfo bionic_addrinfo
struct bionic_passwd { char *pw_name, *pw_passwd; uid_t pw_uid; gid_t pw_gid; char *gecos[WORDS(0, 1)], *pw_dir, *pw_shell; };
#define passwd bionic_passwd
typedef struct { int magic; size_t re_nsub; void *rest[2]; } bionic_regex;
typedef struct { ssize_t rm_so, rm_eo; } bionic_match;
#define regex_t bionic_regex
#define regmatch_t bionic_match

/* clang takes the last definition of a macro, and `-w` keeps it from saying so. */
#define AI_NUMERICSERV 8
#define EAI_NONAME 8
#define NI_NUMERICHOST 2
#define NI_NUMERICSERV 8
#define REG_NOSUB 4
#define REG_NEWLINE 8
#define FNM_NOESCAPE 1
#define FNM_PATHNAME 2
#define FE_UPWARD 1
#define CODESET 1
#define _SC_CLK_TCK 0x06
#define _SC_PAGESIZE 0x27
#define _SC_THREAD_KEYS_MAX 0x4b
#define _SC_NPROCESSORS_ONLN 0x61
#define _PC_NAME_MAX 4
#define _PC_PATH_MAX 5
#ifndef __LP64__
#define RTLD_NOW 0
#define RTLD_DEFAULT ((void *)-1)
#endif
