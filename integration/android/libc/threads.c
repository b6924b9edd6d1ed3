#include "check.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <time.h>

#define WORKERS 4
#define ROUNDS 2000

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock;
static pthread_spinlock_t spinlock;
static pthread_barrier_t barrier;
static sem_t semaphore;
static pthread_key_t key;
static int counts[5], turn, serial, endings;
/* An NDK's start-up code would give it the alignment that Android asks for. */
static __thread _Alignas(64) int own_number = 7;

static void count_ending(void *amount) {
    __atomic_add_fetch(&endings, (intptr_t)amount, __ATOMIC_RELAXED);
}

static void add_slowly(int *count) {
    int before = *(volatile int *)count;
    if (before % 64 == 0) sched_yield();
    *count = before + 1;
}

static void *work(void *number) {
    own_number += (intptr_t)number;
    pthread_setspecific(key, (void *)1);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_mutex_lock(&mutex), add_slowly(&counts[0]), pthread_mutex_unlock(&mutex);
        pthread_mutex_lock(&recursive), pthread_mutex_lock(&recursive), pthread_mutex_unlock(&recursive);
        add_slowly(&counts[1]), pthread_mutex_unlock(&recursive);
        pthread_rwlock_wrlock(&rwlock), add_slowly(&counts[2]), pthread_rwlock_unlock(&rwlock);
        pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock);
        sem_wait(&semaphore), add_slowly(&counts[3]), sem_post(&semaphore);
    }
    for (int round = 0; round < 50; round++) {
        pthread_spin_lock(&spinlock), counts[4]++, pthread_spin_unlock(&spinlock);
        pthread_mutex_lock(&mutex);
        while (turn % WORKERS != (intptr_t)number) pthread_cond_wait(&changed, &mutex);
        turn++;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&mutex);
        if (pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD) serial++;
    }
    pthread_cleanup_push(count_ending, (void *)10);
    pthread_cleanup_push(count_ending, (void *)100);
    pthread_cleanup_pop(1);
    pthread_exit((void *)(intptr_t)own_number);
    pthread_cleanup_pop(0);
}

static void check_contention(void) {
    SHOW(pthread_rwlock_init(&rwlock, NULL) + pthread_spin_init(&spinlock, 0) + sem_init(&semaphore, 0, 1));
    SHOW(pthread_barrier_init(&barrier, NULL, WORKERS) + pthread_key_create(&key, count_ending));
    pthread_t threads[WORKERS];
    for (intptr_t index = 0; index < WORKERS; index++) pthread_create(&threads[index], NULL, work, (void *)index);
    for (int index = 0; index < WORKERS; index++) {
        void *result;
        pthread_join(threads[index], &result);
        SHOW((intptr_t)result);
    }
    for (int index = 0; index < 5; index++) SHOW(counts[index]);
    SHOW(serial * 1000 + endings);
    SHOW(pthread_barrier_destroy(&barrier) + pthread_key_delete(key));
}

static void *try_all(void *unused) {
    const struct timespec past = {0, 1};
    SHOW(pthread_mutex_trylock(&mutex));
    SHOW(pthread_mutex_timedlock(&mutex, &past) + pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &past));
    SHOW(pthread_mutex_unlock(&recursive));
    SHOW(pthread_rwlock_tryrdlock(&rwlock) + pthread_rwlock_trywrlock(&rwlock));
    SHOW(pthread_rwlock_timedrdlock(&rwlock, &past) + pthread_rwlock_timedwrlock(&rwlock, &past));
    return unused;
}

static void check_refusals(void) {
    pthread_t thread;
    pthread_mutex_lock(&mutex), pthread_mutex_lock(&recursive), pthread_rwlock_wrlock(&rwlock);
    SHOW(pthread_create(&thread, NULL, try_all, NULL) + pthread_join(thread, NULL));
    SHOW(pthread_rwlock_rdlock(&rwlock));
    SHOW(pthread_rwlock_unlock(&rwlock) + pthread_rwlock_destroy(&rwlock));

    int value;
    struct timespec soon;
    pthread_cond_t timed;
    pthread_condattr_t of_condition;
    SHOW(pthread_condattr_init(&of_condition) + pthread_condattr_setclock(&of_condition, CLOCK_MONOTONIC));
    SHOW(pthread_condattr_getclock(&of_condition, &value) + value + pthread_cond_init(&timed, &of_condition));
    clock_gettime(CLOCK_MONOTONIC, &soon);
    soon.tv_nsec = 999999999;
    SHOW(pthread_cond_timedwait(&timed, &mutex, &soon));
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    SHOW(now.tv_sec > soon.tv_sec);
    SHOW(pthread_cond_clockwait(&timed, &mutex, CLOCK_MONOTONIC, &soon));
    SHOW(pthread_cond_signal(&timed) + pthread_cond_destroy(&timed) + pthread_mutex_destroy(&mutex));

    SHOW(sem_trywait(&semaphore) + sem_getvalue(&semaphore, &value));
    SHOW(sem_trywait(&semaphore) * errno + value);
    SHOW(sem_timedwait(&semaphore, &soon) * errno + sem_clockwait(&semaphore, CLOCK_MONOTONIC, &soon) * errno);

    pthread_mutex_t checked;
    pthread_mutexattr_t of_mutex;
    SHOW(pthread_mutexattr_init(&of_mutex) + pthread_mutexattr_settype(&of_mutex, PTHREAD_MUTEX_ERRORCHECK));
    SHOW(pthread_mutexattr_setpshared(&of_mutex, 1) + pthread_mutexattr_setprotocol(&of_mutex, 0));
    SHOW((pthread_mutexattr_gettype(&of_mutex, &value), value));
    SHOW((pthread_mutexattr_getpshared(&of_mutex, &value), value));
    SHOW(pthread_mutex_init(&checked, &of_mutex) + pthread_mutexattr_destroy(&of_mutex));
    SHOW(pthread_mutex_unlock(&checked));
    SHOW(pthread_mutex_lock(&checked) + pthread_mutex_lock(&checked));
}

static void *is_on_own_stack(void *least) {
    pthread_attr_t own;
    char *base;
    size_t size;
    pthread_getattr_np(pthread_self(), &own);
    pthread_attr_getstack(&own, (void **)&base, &size);
    pthread_attr_destroy(&own);
    return (void *)(intptr_t)((char *)&own > base && (char *)&own < base + size && size >= (size_t)least);
}

static void check_attributes(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    struct sched_param priority = {0};
    void *result;
    size_t size;
    int value;
    SHOW(is_on_own_stack(NULL) != NULL);
    SHOW(pthread_attr_init(&attributes) + pthread_attr_setstacksize(&attributes, 100));
    SHOW(pthread_attr_setstacksize(&attributes, 1 << 18) + pthread_attr_setguardsize(&attributes, 16384));
    SHOW((pthread_attr_getstacksize(&attributes, &size), size));
    SHOW((pthread_attr_getguardsize(&attributes, &size), size));
    SHOW(pthread_attr_setschedpolicy(&attributes, SCHED_OTHER) + pthread_attr_setschedparam(&attributes, &priority));
    SHOW(pthread_attr_getschedpolicy(&attributes, &value) + pthread_attr_getschedparam(&attributes, &priority));
    SHOW(pthread_attr_setscope(&attributes, PTHREAD_SCOPE_PROCESS));
    SHOW(pthread_attr_setinheritsched(&attributes, PTHREAD_INHERIT_SCHED));
    SHOW(pthread_create(&thread, &attributes, is_on_own_stack, (void *)(1 << 18)) + pthread_join(thread, &result));
    SHOW(result != NULL);

    void *stack = mmap(NULL, 1 << 18, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    SHOW(pthread_attr_setstack(&attributes, stack, 1 << 18));
    SHOW(pthread_create(&thread, &attributes, is_on_own_stack, (void *)(1 << 18)) + pthread_join(thread, &result));
    SHOW(result != NULL);
    SHOW(pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED));
    SHOW((pthread_attr_getdetachstate(&attributes, &value), value));
}

void check_threads(void) {
    check_contention();
    check_refusals();
    check_attributes();
}
