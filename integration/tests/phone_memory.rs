//! The phone's pages, the stacks of threads, and memory that does not come from `malloc`.

use crate::phones::program;
use crate::project::assert_has;

const DEEP: &str =
    "APART int deep(int n) { volatile char b[1024]; b[0] = b[1023] = n; return n ? deep(n - 1) + b[0] : 0; }\n";
const ANONYMOUS: &str = "#define ANONYMOUS(size) (char *)mmap(0, size, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)\n";

#[test]
fn pages_have_the_devices_size_in_every_answer_and_mapping() {
    let source = r#"int main(void) {
        unsigned long pairs[128], *entry = pairs;
        read(open("/proc/self/auxv", O_RDONLY), pairs, sizeof pairs);
        while (*entry != AT_PAGESZ) entry += 2;
        CHECK(entry[1] == 16384 && getauxval(AT_PAGESZ) == 16384 && getpagesize() == 16384 && sysconf(_SC_PAGESIZE) == 16384);
        for (int size = 1; size < 40000; size += 4096) {
            char *start = ANONYMOUS(size);
            CHECK((uintptr_t)start % 16384 == 0 && start[16383] == 0);
            start[0] = 7;
            start = mremap(start, size, size + 100000, MREMAP_MAYMOVE);
            CHECK((uintptr_t)start % 16384 == 0 && start[0] == 7 && (uintptr_t)valloc(1) % 16384 == 0);
        }
        int file = memfd_create("short", 0);
        write(file, "a", 1);
        CHECK(((char *)mmap(0, 1, PROT_READ, MAP_PRIVATE, file, 0))[16383] == 0);
        unsigned char resident[3] = {0, 0, 9};
        CHECK(!mincore(ANONYMOUS(32768), 32768, resident) && resident[2] == 9);
    }"#;
    program("pixel-8 iphone-6", "", &format!("{ANONYMOUS}{source}"), "").json("build", 0);
}

#[test]
fn a_call_that_splits_a_page_is_refused_and_named() {
    let source = r#"
        APART int split(char *p) {
            if (is("mprotect") || is("copes")) return !!mprotect(p, 4096, PROT_NONE);
            if (is("munmap")) return !!syscall(SYS_munmap, p, 4096);
            if (is("madvise")) return !!madvise(p, 4096, MADV_DONTNEED);
            return mmap(0, 4096, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 4096) == MAP_FAILED;
        }
        int main(void) { return split(ANONYMOUS(1 << 20) + 4096) && !(is("copes") && errno == EINVAL); }"#;
    let project =
        program("nexus-5x pixel-8", "mprotect munmap madvise mmap copes", &format!("{ANONYMOUS}{source}"), "");
    let report = project.json("build", 1);
    assert_eq!(report.statuses(), "app/nexus-5x passed, app/pixel-8 failed");
    let cell = report.cell("app/pixel-8");
    for error in cell.findings("error", "page-alignment") {
        assert_has(error.text("message"), &format!("`{}` was refused", error.text("run")));
        assert_has(error.text("message"), "it was in `split`, called from `main`");
    }
    assert_eq!(report.blame("app/pixel-8").len(), 4);
    assert_eq!(cell.findings("warning", "page-alignment")[0]["run"], "copes");
}

#[test]
fn every_kind_of_thread_has_the_devices_stack_and_fit_measures_it() {
    let source = r#"
        static pthread_key_t key;
        static volatile int is_done;
        static void at_end(void *unused) { deep(600); }
        static void on_time(union sigval unused) { deep(600); is_done = 1; }
        static void *work(void *p) { if (is("key")) pthread_setspecific(key, &key); else deep(600); return p; }
        int main(void) {
            pthread_t thread;
            timer_t timer;
            pthread_key_create(&key, at_end);
            if (!is("timer")) return pthread_create(&thread, 0, work, 0) || pthread_join(thread, 0);
            timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_time}, &timer);
            timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, 0);
            while (!is_done) usleep(1000);
        }"#;
    let project = program("iphone-6 nexus-5x", "plain key timer", &format!("{DEEP}{source}"), "");
    let report = project.json("build", 1);
    assert_eq!(report.statuses(), "app/iphone-6 failed, app/nexus-5x passed");
    assert_eq!(report.blame("app/iphone-6"), ["plain", "key", "timer"].map(|run| format!("{run} stack-overflow deep")));
    assert_eq!(report.cell("app/iphone-6").findings("error", "stack-overflow")[0]["setting"], "thread-stack");

    let fit = project.json("fit -d iphone-6 --write", 0).cell("app/iphone-6");
    assert!((600 << 10..700 << 10).contains(&fit.number("/fit/thread-stack/needed")));
    assert!(fit.number("/fit/stack/needed") < 64 << 10);
    project.json("build", 0);
}

#[test]
fn a_librarys_constructors_and_destructors_are_watched() {
    let project = program("", "", "extern int zero; int main(void) { return zero; }", "");
    let library = r#"
        int zero, strcmp(); char *getenv();
        __attribute__((constructor)) static void start(void) { if (!strcmp(getenv("AT"), "start")) deep(270); }
        __attribute__((destructor)) static void end(void) { if (!strcmp(getenv("AT"), "end")) deep(270); }"#;
    project.write("lib.c", format!("#define APART\n{DEEP}{library}")).manifest(
        r#"device "d" { arch "arm64"; stack "256KiB"; }
        target "lib" toolchain="native" kind="shared" { sources "lib.c"; flags "-w"; }
        target "app" toolchain="native" {
            sources "a.c"; deps "lib"
            run "start" { env AT="start"; }; run "end" { env AT="end"; }; run "never" { env AT="never"; }
        }"#,
    );
    assert_eq!(project.json("build", 1).cell("app/d").failed_runs("stack-overflow"), ["start", "end"]);
}

#[test]
fn memory_that_is_written_counts_and_memory_that_is_only_read_does_not() {
    let source = r#"
        #define SIZE (64 << 20)
        static __thread volatile char own[4 << 20];
        static pthread_barrier_t all;
        static void *wait_for_all(void *p) { own[0] = 1; pthread_barrier_wait(&all); return p; }
        static void *keep_the_last(void *p) {
            void **last = 0;
            for (int n = 0; n < 12000; n++) { void **next = memset(malloc(1000), 1, 1000); *next = last; last = next; }
            for (void **block = *last, **next; block; block = next) next = *block, free(block);
            pthread_barrier_wait(p);
            pause();
        }
        static long call(long number, long a, long b, long c, long d) {
        #ifdef __arm__
            register long r0 __asm__("r0") = a, r1 __asm__("r1") = b, r2 __asm__("r2") = c, r3 __asm__("r3") = d;
            __asm__ volatile("push {r4, r5, r7}\nmov r7, %4\nmov r4, #-1\nmov r5, #0\nsvc 0\npop {r4, r5, r7}"
                : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(number == SYS_munmap ? number : SYS_mmap2) : "memory");
        #else
            register long r0 __asm__("x0") = a, r1 __asm__("x1") = b, r2 __asm__("x2") = c, r3 __asm__("x3") = d;
            __asm__ volatile("mov x8, %4\nmov x4, #-1\nmov x5, #0\nsvc 0"
                : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(number == SYS_munmap ? number : SYS_mmap) : "x4", "x5", "x8", "memory");
        #endif
            return r0;
        }
        int main(void) {
            int file = memfd_create("data", 0);
            pthread_t thread;
            ftruncate(file, SIZE);
            if (is("private") || is("shared")) munmap(memset(mmap(0, SIZE, 3, is("shared") ? MAP_SHARED : MAP_PRIVATE, file, 0), 1, SIZE), SIZE);
            if (is("raw")) call(SYS_munmap, (long)memset((void *)call(0, 0, SIZE, 3, MAP_PRIVATE | MAP_ANONYMOUS), 1, SIZE), SIZE, 0, 0);
            pthread_barrier_init(&all, 0, is("threads") ? 10 : 2);
            for (int n = 0; is("threads") && n < 9; n++) CHECK(!pthread_create(&thread, 0, wait_for_all, 0));
            for (int n = 0; is("arenas") && n < 3; n++) pthread_create(&thread, 0, keep_the_last, &all), pthread_barrier_wait(&all);
            for (int rights = 1; is("read") && rights <= 3; rights += 2) {
                char *start = mmap(0, SIZE, rights, MAP_PRIVATE, file, 0);
                CHECK(!memchr(start, 1, SIZE) && !munmap(start, SIZE));
            }
        }"#;
    let project = program("nexus-5 nexus-5x", "private shared raw threads arenas read", source, "heap max=\"32MiB\"");
    let report = project.json("build", 1);
    for cell in ["app/nexus-5", "app/nexus-5x"] {
        let expected = ["private", "shared", "raw", "threads", "arenas"].map(|run| format!("{run} heap-exhausted"));
        assert_eq!(report.blame(cell), expected, "{cell}");
    }
    let fit = project.json("fit -d nexus-5x", 0).cell("app/nexus-5x");
    assert!((64 << 20..72 << 20).contains(&fit.number("/fit/heap.max/needed")));
}

#[test]
fn a_mapping_without_a_reserve_counts_only_as_far_as_it_is_written() {
    let source = r#"int main(void) {
        char *start = mmap(0, 1 << 30, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        CHECK(start != MAP_FAILED);
        memset(start, 1, (is("little") ? 8 : 40) << 20);
        return is("dropped") && madvise(start, 1 << 30, MADV_DONTNEED);
    }"#;
    let report = program("nexus-5x", "little much dropped", source, r#"on "*" { heap max="32MiB"; }"#).json("build", 1);
    assert_eq!(report.blame("app/nexus-5x"), ["much heap-exhausted", "dropped heap-exhausted"]);
}
