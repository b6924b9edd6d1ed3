/* These sources are built for Linux and for Android, and both programs must print the same. */
#pragma once
#ifndef __ANDROID__
#define _GNU_SOURCE
/* As bionic always has it for folders. */
#define _FILE_OFFSET_BITS 64
#endif
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SHOW(number) printf("%s = %lld\n", #number, (long long)(number))
#define TEXT(text) printf("%s = \"%s\"\n", #text, (const char *)(text))
/* For what only Android has, or has in a way of its own. It prints nothing unless it fails. */
#define MUST(condition) ((condition) ? 0 : printf("%s is false\n", #condition))
#define ABORTS(call) MUST(({ pid_t child = quiet_child(); if (!child) (void)(call), _exit(0); has_aborted(child); }))

pid_t quiet_child(void);
int has_aborted(pid_t child);

void check_text(void);
void check_streams(void);
void check_threads(void);
void check_signals(void);
void check_system(void);
void check_android(void);
