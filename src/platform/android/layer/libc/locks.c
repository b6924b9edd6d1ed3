/* Mutexes, condition variables and their kin. In 32-bit code bionic's are one word, so glibc's would not fit. */
#include "layer.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>

#define LOAD(word) __atomic_load_n(word, __ATOMIC_RELAXED)
#define SWAP(word, seen, value) __atomic_compare_exchange_n(word, seen, value, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)

/* A time on a clock, or none. A `time` of `&at_once` does not wait at all. */
struct deadline {
    clockid_t clock;
    const struct timespec *time;
};
static const struct timespec at_once;
#define NEVER ((struct deadline){CLOCK_MONOTONIC, NULL})
#define AT_ONCE ((struct deadline){CLOCK_MONOTONIC, &at_once})

/* Sleeps while the word has this value. Gives 0, EINTR, or why it cannot wait any longer. */
static int wait_on(uint32_t *word, uint32_t value, struct deadline deadline) {
    if (deadline.time == &at_once) return EBUSY;
    if (deadline.time && (unsigned long)deadline.time->tv_nsec >= 1000000000) return EINVAL;
    if (deadline.time && deadline.time->tv_sec < 0) return ETIMEDOUT;
    int saved_errno = errno, operation = FUTEX_WAIT_BITSET | (deadline.clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0);
    int error = REAL(syscall)(SYS_futex, word, operation, value, deadline.time, NULL, FUTEX_BITSET_MATCH_ANY) ? errno : 0;
    errno = saved_errno;
    return error == ETIMEDOUT || error == EINTR ? error : 0;
}

static void wake(uint32_t *word, int count) {
    int saved_errno = errno;
    REAL(syscall)(SYS_futex, word, FUTEX_WAKE, count);
    errno = saved_errno;
}

/* A thread's id may not fit into the 16 bits that a mutex has for it. */
static uint32_t own_number(void) {
    static uint32_t last;
    static PER_THREAD uint32_t number;
    if (!number) number = __atomic_fetch_add(&last, 1, __ATOMIC_RELAXED) % 0xffff + 1;
    return number;
}

/* Every kind of attribute is a number. Each lock here works between processes, so that bit is only kept. */
enum { ATTRIBUTE_SHARED = 0x10, ATTRIBUTE_KIND = 0x0f };

int bionic_pthread_mutexattr_init(int *attributes) {
    return *attributes = 0;
}

int bionic_pthread_mutexattr_destroy(int *attributes) {
    *attributes = -1;
    return 0;
}

int bionic_pthread_mutexattr_setpshared(int *attributes, int is_shared) {
    if (is_shared != PTHREAD_PROCESS_PRIVATE && is_shared != PTHREAD_PROCESS_SHARED) return EINVAL;
    *attributes = (*attributes & ATTRIBUTE_KIND) | (is_shared ? ATTRIBUTE_SHARED : 0);
    return 0;
}

int bionic_pthread_mutexattr_getpshared(const int *attributes, int *is_shared) {
    *is_shared = (*attributes & ATTRIBUTE_SHARED) != 0;
    return 0;
}

int bionic_pthread_mutexattr_settype(int *attributes, int type) {
    if (type < PTHREAD_MUTEX_NORMAL || type > PTHREAD_MUTEX_ERRORCHECK) return EINVAL;
    *attributes = (*attributes & ATTRIBUTE_SHARED) | type;
    return 0;
}

int bionic_pthread_mutexattr_gettype(const int *attributes, int *type) {
    *type = *attributes & ATTRIBUTE_KIND;
    return 0;
}

int bionic_pthread_condattr_setclock(int *attributes, clockid_t clock) {
    if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC) return EINVAL;
    *attributes = (*attributes & ATTRIBUTE_SHARED) | clock;
    return 0;
}

/* For priorities, which mean nothing under an emulator. */
int bionic_pthread_mutexattr_setprotocol(void) {
    return 0;
}

/* A mutex's type is in bits 14 and 15, as bionic's initialisers put it. */
enum { LOCKED = 1, CONTENDED = 2, DEPTH_STEP = 4, DEPTH = 0x3ffc, TYPE_SHIFT = 14, TYPE = 3 << 14, OWNER_SHIFT = 16 };
#define DESTROYED 0xffff

static int destroyed_mutex(const char *function, const uint32_t *mutex) {
    if (api_level >= 28) fatal("FORTIFY: %s called on a destroyed mutex (%p)", function, (const void *)mutex);
    return EBUSY;
}

int bionic_pthread_mutex_init(uint32_t *mutex, const int *attributes) {
    *mutex = attributes ? (*attributes & 3) << TYPE_SHIFT : 0;
    return 0;
}

int bionic_pthread_mutex_destroy(uint32_t *mutex) {
    uint32_t seen = LOAD(mutex);
    if (seen == DESTROYED) return destroyed_mutex("pthread_mutex_destroy", mutex);
    return !(seen & LOCKED) && SWAP(mutex, &seen, DESTROYED) ? 0 : EBUSY;
}

static int lock_mutex(uint32_t *mutex, struct deadline deadline) {
    uint32_t seen = LOAD(mutex), type = seen & TYPE, owner = type ? own_number() : 0;
    if (type && seen >> OWNER_SHIFT == owner) {
        if (type >> TYPE_SHIFT == PTHREAD_MUTEX_ERRORCHECK) return deadline.time == &at_once ? EBUSY : EDEADLK;
        if ((seen & DEPTH) == DEPTH) return EAGAIN;
        __atomic_add_fetch(mutex, DEPTH_STEP, __ATOMIC_RELAXED);
        return 0;
    }
    /* One who has waited cannot tell whether others still do. */
    for (uint32_t taken = owner << OWNER_SHIFT | type | LOCKED;;) {
        if (seen == DESTROYED) return destroyed_mutex("pthread_mutex_lock", mutex);
        if (!(seen & LOCKED)) {
            if (SWAP(mutex, &seen, taken)) return 0;
        } else if (deadline.time == &at_once) {
            return EBUSY;
        } else if (SWAP(mutex, &seen, seen | CONTENDED)) {
            int error = wait_on(mutex, seen | CONTENDED, deadline);
            if (error && error != EINTR) return error;
            taken |= CONTENDED;
            seen = LOAD(mutex);
        }
    }
}

int bionic_pthread_mutex_lock(uint32_t *mutex) {
    uint32_t free_and_plain = 0;
    return SWAP(mutex, &free_and_plain, LOCKED) ? 0 : lock_mutex(mutex, NEVER);
}

int bionic_pthread_mutex_trylock(uint32_t *mutex) {
    return lock_mutex(mutex, AT_ONCE);
}

int bionic_pthread_mutex_clocklock(uint32_t *mutex, clockid_t clock, const struct timespec *time) {
    return lock_mutex(mutex, (struct deadline){clock, time});
}

int bionic_pthread_mutex_timedlock(uint32_t *mutex, const struct timespec *time) {
    return bionic_pthread_mutex_clocklock(mutex, CLOCK_REALTIME, time);
}

int bionic_pthread_mutex_unlock(uint32_t *mutex) {
    uint32_t seen = LOAD(mutex), type = seen & TYPE;
    if (seen == DESTROYED) return destroyed_mutex("pthread_mutex_unlock", mutex);
    if (type && seen >> OWNER_SHIFT != own_number()) return EPERM;
    if (seen & DEPTH) __atomic_sub_fetch(mutex, DEPTH_STEP, __ATOMIC_RELAXED);
    else if (__atomic_exchange_n(mutex, type, __ATOMIC_SEQ_CST) & CONTENDED) wake(mutex, 1);
    return 0;
}

int bionic_pthread_spin_init(uint32_t *lock) {
    return bionic_pthread_mutex_init(lock, NULL);
}

/* A condition variable counts signals. Its clock is in bit 1, as bionic's initialiser puts it. */
enum { HAS_WAITERS = 1, IS_MONOTONIC = 2, SIGNAL_STEP = 4 };

int bionic_pthread_cond_init(uint32_t *condition, const int *attributes) {
    *condition = attributes && (*attributes & ATTRIBUTE_KIND) == CLOCK_MONOTONIC ? IS_MONOTONIC : 0;
    return 0;
}

int bionic_pthread_cond_destroy(void) {
    return 0;
}

int bionic_pthread_cond_signal(uint32_t *condition) {
    if (__atomic_fetch_add(condition, SIGNAL_STEP, __ATOMIC_SEQ_CST) & HAS_WAITERS) wake(condition, 1);
    return 0;
}

int bionic_pthread_cond_broadcast(uint32_t *condition) {
    uint32_t seen = LOAD(condition);
    while (!SWAP(condition, &seen, (seen + SIGNAL_STEP) & ~HAS_WAITERS)) {
    }
    if (seen & HAS_WAITERS) wake(condition, INT_MAX);
    return 0;
}

int bionic_pthread_cond_clockwait(uint32_t *condition, uint32_t *mutex, clockid_t clock, const struct timespec *time) {
    uint32_t seen = __atomic_or_fetch(condition, HAS_WAITERS, __ATOMIC_SEQ_CST);
    bionic_pthread_mutex_unlock(mutex);
    int error;
    /* The profiler's signals must not wake it. */
    while ((error = wait_on(condition, seen, (struct deadline){clock, time})) == EINTR) {
    }
    bionic_pthread_mutex_lock(mutex);
    return error;
}

int bionic_pthread_cond_timedwait(uint32_t *condition, uint32_t *mutex, const struct timespec *time) {
    clockid_t clock = LOAD(condition) & IS_MONOTONIC ? CLOCK_MONOTONIC : CLOCK_REALTIME;
    return bionic_pthread_cond_clockwait(condition, mutex, clock, time);
}

int bionic_pthread_cond_timedwait_monotonic_np(uint32_t *condition, uint32_t *mutex, const struct timespec *time) {
    return bionic_pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, time);
}

int bionic_pthread_cond_wait(uint32_t *condition, uint32_t *mutex) {
    return bionic_pthread_cond_timedwait(condition, mutex, NULL);
}

/* The rest of a read-write lock's word counts its readers, and that of a semaphore is its value. */
#define SLEEPERS (1u << 31)
#define WRITER (1u << 30)

struct rwlock {
    uint32_t word, writer;
};

/* Gives 0 once it is worth looking at the word again. */
static int sleep_on(uint32_t *word, uint32_t seen, struct deadline deadline) {
    if (deadline.time == &at_once) return EBUSY;
    return SWAP(word, &seen, seen | SLEEPERS) ? wait_on(word, seen | SLEEPERS, deadline) : 0;
}

static int lock_rwlock(struct rwlock *lock, bool is_writer, struct deadline deadline) {
    if (LOAD(&lock->writer) == own_number()) return deadline.time == &at_once ? EBUSY : EDEADLK;
    for (;;) {
        uint32_t seen = LOAD(&lock->word);
        if (seen & (is_writer ? ~SLEEPERS : WRITER)) {
            int error = sleep_on(&lock->word, seen, deadline);
            if (error && error != EINTR) return error;
        } else if (SWAP(&lock->word, &seen, seen + (is_writer ? WRITER : 1))) {
            if (is_writer) lock->writer = own_number();
            return 0;
        }
    }
}

int bionic_pthread_rwlock_init(struct rwlock *lock) {
    *lock = (struct rwlock){0};
    return 0;
}

int bionic_pthread_rwlock_destroy(const struct rwlock *lock) {
    return (LOAD(&lock->word) & ~SLEEPERS) ? EBUSY : 0;
}

#define RWLOCKER(name, is_writer)                                                          \
    int bionic_pthread_rwlock_##name(struct rwlock *lock) {                                \
        return lock_rwlock(lock, is_writer, NEVER);                                        \
    }                                                                                      \
    int bionic_pthread_rwlock_try##name(struct rwlock *lock) {                             \
        return lock_rwlock(lock, is_writer, AT_ONCE);                                      \
    }                                                                                      \
    int bionic_pthread_rwlock_timed##name(struct rwlock *lock, const struct timespec *time) { \
        return lock_rwlock(lock, is_writer, (struct deadline){CLOCK_REALTIME, time});      \
    }
RWLOCKER(rdlock, false)
RWLOCKER(wrlock, true)

int bionic_pthread_rwlock_unlock(struct rwlock *lock) {
    uint32_t seen = LOAD(&lock->word), left;
    if (!(seen & ~SLEEPERS) || (seen & WRITER && lock->writer != own_number())) return EPERM;
    lock->writer = 0;
    do {
        left = seen & WRITER || (seen & ~SLEEPERS) == 1 ? 0 : seen - 1;
    } while (!SWAP(&lock->word, &seen, left));
    if (left == 0 && seen & SLEEPERS) wake(&lock->word, INT_MAX);
    return 0;
}

#define MOST_IN_SEMAPHORE 0x3fffffff

int bionic_sem_init(uint32_t *semaphore, int is_shared, unsigned value) {
    (void)is_shared;
    if (value > MOST_IN_SEMAPHORE) return fail_with(EINVAL);
    *semaphore = value;
    return 0;
}

int bionic_sem_getvalue(const uint32_t *semaphore, int *value) {
    *value = LOAD(semaphore) & ~SLEEPERS;
    return 0;
}

int bionic_sem_post(uint32_t *semaphore) {
    uint32_t seen = LOAD(semaphore);
    do {
        if ((seen & ~SLEEPERS) == MOST_IN_SEMAPHORE) return fail_with(EOVERFLOW);
    } while (!SWAP(semaphore, &seen, (seen & ~SLEEPERS) + 1));
    if (seen & SLEEPERS) wake(semaphore, INT_MAX);
    return 0;
}

int bionic_sem_clockwait(uint32_t *semaphore, clockid_t clock, const struct timespec *time) {
    for (;;) {
        uint32_t seen = LOAD(semaphore);
        if (seen & ~SLEEPERS) {
            if (SWAP(semaphore, &seen, seen - 1)) return 0;
            continue;
        }
        int error = sleep_on(semaphore, seen, (struct deadline){clock, time});
        /* Before Android 7, a signal does not end the wait. */
        if (error && (error != EINTR || api_level >= 24)) return fail_with(error == EBUSY ? EAGAIN : error);
    }
}

int bionic_sem_timedwait(uint32_t *semaphore, const struct timespec *time) {
    return bionic_sem_clockwait(semaphore, CLOCK_REALTIME, time);
}

int bionic_sem_trywait(uint32_t *semaphore) {
    return bionic_sem_timedwait(semaphore, &at_once);
}

int bionic_sem_wait(uint32_t *semaphore) {
    return bionic_sem_timedwait(semaphore, NULL);
}

struct barrier {
    uint32_t count, arrived, round;
    /* Those that have yet to leave, who read `round` until then. */
    uint32_t inside;
};

int bionic_pthread_barrier_init(struct barrier *barrier, const int *attributes, unsigned count) {
    (void)attributes;
    *barrier = (struct barrier){.count = count};
    return count ? 0 : EINVAL;
}

int bionic_pthread_barrier_wait(struct barrier *barrier) {
    __atomic_add_fetch(&barrier->inside, 1, __ATOMIC_SEQ_CST);
    uint32_t round = __atomic_load_n(&barrier->round, __ATOMIC_SEQ_CST);
    bool is_last = __atomic_add_fetch(&barrier->arrived, 1, __ATOMIC_SEQ_CST) == barrier->count;
    if (is_last) {
        barrier->arrived = 0;
        __atomic_add_fetch(&barrier->round, 1, __ATOMIC_SEQ_CST);
        wake(&barrier->round, INT_MAX);
    }
    while (__atomic_load_n(&barrier->round, __ATOMIC_SEQ_CST) == round) wait_on(&barrier->round, round, NEVER);
    __atomic_sub_fetch(&barrier->inside, 1, __ATOMIC_SEQ_CST);
    return is_last ? PTHREAD_BARRIER_SERIAL_THREAD : 0;
}

int bionic_pthread_barrier_destroy(const struct barrier *barrier) {
    if (LOAD(&barrier->arrived)) return EBUSY;
    while (LOAD(&barrier->inside)) sched_yield();
    return 0;
}
