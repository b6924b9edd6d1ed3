/* A plugin for qemu, which counts the instructions that each function of a program runs. It adds its counts to the end of
 * the watcher's report. Distributions have no header for qemu's interface, so the little that it needs is declared here. */
#define _GNU_SOURCE
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef uint64_t plugin;
struct qemu_block;
struct qemu_instruction;
typedef void on_call(plugin, unsigned, int64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
enum { ADD };

void qemu_plugin_register_vcpu_tb_trans_cb(plugin, void (*)(plugin, struct qemu_block *));
void qemu_plugin_register_vcpu_syscall_cb(plugin, on_call *);
void qemu_plugin_register_atexit_cb(plugin, void (*)(plugin, void *), void *);
size_t qemu_plugin_tb_n_insns(const struct qemu_block *);
struct qemu_instruction *qemu_plugin_tb_get_insn(const struct qemu_block *, size_t);
void *qemu_plugin_insn_haddr(const struct qemu_instruction *);

/* The watcher says with a system call when the program's own work starts and ends. See `tell_counter` there. */
#define SIGN 0x68616e64
enum { STARTS = 1, ENDS };

struct block {
    uintptr_t address;
    /* Its counter, what that had when the work started, and what it has counted since. */
    void *counter;
    uint64_t before, count;
};

#ifdef HAS_SCOREBOARDS
/* From qemu 9 on, each thread has counters of its own. */
typedef struct {
    void *board;
    size_t offset;
} entry;
void *qemu_plugin_scoreboard_new(size_t);
uint64_t qemu_plugin_u64_sum(entry);
void qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(struct qemu_block *, int operation, entry, uint64_t operand);
const int qemu_plugin_version = 2;

static void *start_counter(struct qemu_block *block) {
    entry counter = {qemu_plugin_scoreboard_new(sizeof(uint64_t)), 0};
    qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, ADD, counter, qemu_plugin_tb_n_insns(block));
    return counter.board;
}

static uint64_t read_counter(void *counter) {
    return qemu_plugin_u64_sum((entry){counter, 0});
}
#else
void qemu_plugin_register_vcpu_tb_exec_inline(struct qemu_block *, int operation, void *counter, uint64_t operand);
const int qemu_plugin_version = 1;

static void *start_counter(struct qemu_block *block) {
    uint64_t *counter = calloc(1, sizeof *counter);
    if (!counter) abort();
    qemu_plugin_register_vcpu_tb_exec_inline(block, ADD, counter, qemu_plugin_tb_n_insns(block));
    return counter;
}

static uint64_t read_counter(void *counter) {
    return *(uint64_t *)counter;
}
#endif

/* They lie in pieces that never move, as one thread may read them while another translates. */
enum { PIECE = 4096, MOST_PIECES = 4096 };
static struct block *pieces[MOST_PIECES];
static size_t block_count, counted_blocks;
static bool has_ended;
static pid_t process;
static char report_path[2 * PATH_MAX];

static struct block *block_at(size_t index) {
    return &pieces[index / PIECE][index % PIECE];
}

/* qemu translates one block at a time. */
static void translate(plugin self, struct qemu_block *translated) {
    (void)self;
    if (block_count == (size_t)PIECE * MOST_PIECES) abort();
    if (block_count % PIECE == 0 && !(pieces[block_count / PIECE] = calloc(PIECE, sizeof(struct block)))) abort();
    struct block *block = block_at(block_count);
    block->address = (uintptr_t)qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(translated, 0));
    block->counter = start_counter(translated);
    __atomic_store_n(&block_count, block_count + 1, __ATOMIC_RELEASE);
}

static void end_work(void) {
    if (has_ended) return;
    has_ended = true;
    counted_blocks = __atomic_load_n(&block_count, __ATOMIC_ACQUIRE);
    for (size_t index = 0; index < counted_blocks; index++) {
        struct block *block = block_at(index);
        block->count = read_counter(block->counter) - block->before;
    }
}

static void note_call(plugin self, unsigned thread, int64_t number, uint64_t first, uint64_t second, uint64_t event,
                      uint64_t fourth, uint64_t fifth, uint64_t sixth, uint64_t seventh, uint64_t eighth) {
    (void)self, (void)thread, (void)number, (void)fourth, (void)fifth, (void)sixth, (void)seventh, (void)eighth;
    if (first != SIGN || second != SIGN) return;
    if (event == ENDS) end_work();
    for (size_t index = 0; event == STARTS && index < block_count; index++) {
        block_at(index)->before = read_counter(block_at(index)->counter);
    }
}

static int by_address(const void *a, const void *b) {
    uintptr_t first = ((const struct block *)a)->address, second = ((const struct block *)b)->address;
    return (first > second) - (first < second);
}

/* All the blocks, by their addresses. */
static struct block *sorted;

/* Takes the counts of the blocks in a range, so that no other function gets them too. */
static uint64_t take(uintptr_t start, uintptr_t end) {
    size_t low = 0, high = counted_blocks;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (sorted[middle].address < start) low = middle + 1;
        else high = middle;
    }
    uint64_t sum = 0;
    for (; low < counted_blocks && sorted[low].address < end; low++) {
        sum += sorted[low].count;
        sorted[low].count = 0;
    }
    return sum;
}

/* A part of a file that lies in memory, and the whole file. */
struct mapping {
    uintptr_t start, end, offset;
    const char *file;
    size_t size;
};

#define FITS(offset, length) ((offset) <= mapping->size && (length) <= mapping->size - (offset))
/* A field of a structure that differs between the two classes of ELF. */
#define FIELD(type, at, name) \
    (mapping->file[EI_CLASS] == ELFCLASS64 ? (uint64_t)((const Elf64_##type *)(mapping->file + (at)))->name \
                                           : (uint64_t)((const Elf32_##type *)(mapping->file + (at)))->name)

static void write_functions(FILE *report, const struct mapping *mapping) {
    uint64_t headers = FIELD(Ehdr, 0, e_shoff), header_size = FIELD(Ehdr, 0, e_shentsize), sections = FIELD(Ehdr, 0, e_shnum);
    if (header_size < sizeof(Elf32_Shdr) || !FITS(headers, sections * header_size)) return;
    for (uint64_t table = headers; table < headers + sections * header_size; table += header_size) {
        uint64_t type = FIELD(Shdr, table, sh_type), link = FIELD(Shdr, table, sh_link), each = FIELD(Shdr, table, sh_entsize);
        uint64_t first = FIELD(Shdr, table, sh_offset), length = FIELD(Shdr, table, sh_size);
        if ((type != SHT_SYMTAB && type != SHT_DYNSYM) || link >= sections || !each || !FITS(first, length)) continue;
        uint64_t names = FIELD(Shdr, headers + link * header_size, sh_offset);

        for (uint64_t symbol = first; symbol + each <= first + length; symbol += each) {
            uint64_t section = FIELD(Sym, symbol, st_shndx), name = names + FIELD(Sym, symbol, st_name);
            if (ELF64_ST_TYPE(FIELD(Sym, symbol, st_info)) != STT_FUNC || !section || section >= sections || !FITS(name, 1)) continue;
            uint64_t home = headers + section * header_size, value = FIELD(Sym, symbol, st_value);
            /* An odd address means Thumb. */
            if (FIELD(Ehdr, 0, e_machine) == EM_ARM) value &= ~(uint64_t)1;
            uintptr_t start = mapping->start + (value - FIELD(Shdr, home, sh_addr) + FIELD(Shdr, home, sh_offset)) - mapping->offset;
            if (start < mapping->start || start >= mapping->end) continue;
            uint64_t count = take(start, start + FIELD(Sym, symbol, st_size));
            int longest = mapping->size - name < 1000 ? (int)(mapping->size - name) : 1000;
            if (count) fprintf(report, "%" PRIu64 " %.*s\n", count, longest, mapping->file + name);
        }
    }
}

static void write_mapping(FILE *report, struct mapping mapping, const char *path) {
    const char *name = strrchr(path, '/') + 1;
    /* Neither is any part of the program's work. */
    bool is_ours = !strcmp(name, "_watcher.so") || !strncmp(name, "ld-", 3);
    struct stat about;
    int file = is_ours ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0 && !fstat(file, &about) && S_ISREG(about.st_mode) && about.st_size >= (off_t)sizeof(Elf64_Ehdr)) {
        mapping.size = about.st_size;
        mapping.file = mmap(NULL, mapping.size, PROT_READ, MAP_PRIVATE, file, 0);
        if (mapping.file != MAP_FAILED && !memcmp(mapping.file, ELFMAG, SELFMAG)) write_functions(report, &mapping);
    }
    if (file >= 0) close(file);
    uint64_t rest = take(mapping.start, mapping.end);
    if (rest && !is_ours) fprintf(report, "%" PRIu64 " [%s]\n", rest, name);
}

static bool has_blocks(const struct mapping *mapping) {
    for (size_t index = 0; index < counted_blocks && sorted[index].address < mapping->end; index++) {
        if (sorted[index].address >= mapping->start) return true;
    }
    return false;
}

static void write_counts(plugin self, void *data) {
    (void)self, (void)data;
    /* What a child does is not its parent's work. */
    if (getpid() != process) return;
    end_work();
    if (!(sorted = calloc(counted_blocks + 1, sizeof *sorted))) return;
    for (size_t index = 0; index < counted_blocks; index++) sorted[index] = *block_at(index);
    qsort(sorted, counted_blocks, sizeof *sorted, by_address);

    FILE *report = fopen(report_path, "ae");
    if (!report) return;
    fputs("\nhandheld counts\n", report);
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[PATH_MAX + 200];
    while (maps && fgets(line, sizeof line, maps)) {
        struct mapping mapping = {0};
        line[strcspn(line, "\n")] = 0;
        const char *path = strchr(line, '/');
        int found = sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %*s %" SCNxPTR, &mapping.start, &mapping.end, &mapping.offset);
        if (path && found == 3 && has_blocks(&mapping)) write_mapping(report, mapping, path);
    }
    if (maps) fclose(maps);
    fprintf(report, "%" PRIu64 " [code of no file]\nend\n", take(0, UINTPTR_MAX));
    fclose(report);
}

int qemu_plugin_install(plugin self, const void *about, int count, char **arguments) {
    (void)about, (void)count, (void)arguments;
    /* By its whole path, as the program may change its folder or close every file. */
    const char *name = getenv("HANDHELD_REPORT");
    if (!name || close(open(name, O_WRONLY | O_CREAT, 0600)) || !realpath(name, report_path)) return 1;
    process = getpid();
    qemu_plugin_register_vcpu_tb_trans_cb(self, translate);
    qemu_plugin_register_vcpu_syscall_cb(self, note_call);
    qemu_plugin_register_atexit_cb(self, write_counts, NULL);
    return 0;
}
