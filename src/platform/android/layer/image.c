/* One ELF file: its segments in memory, and its symbols. */
#include "layer.h"

#include <fcntl.h>
#include <sys/mman.h>

#ifdef __arm__
#define OWN_MACHINE EM_ARM
#else
#define OWN_MACHINE EM_AARCH64
#endif
#define HIDDEN_VERSION 0x8000

const ElfW(Phdr) *find_segment(const struct image *image, uint32_t type) {
    for (int index = 0; index < image->segment_count; index++) {
        if (image->segments[index].p_type == type) return &image->segments[index];
    }
    return NULL;
}

uintptr_t dynamic_value(const struct image *image, long tag) {
    for (const ElfW(Dyn) *entry = image->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
}

static const void *dynamic_table(const struct image *image, long tag) {
    uintptr_t address = dynamic_value(image, tag);
    return address ? (const void *)(image->bias + address) : NULL;
}

static int protection_of(const ElfW(Phdr) *segment) {
    return (segment->p_flags & PF_R ? PROT_READ : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
           (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

/* Sets the address space aside. A file that is aligned to less than the device's pages gets this machine's. */
static bool reserve_span(struct image *image, bool is_fixed) {
    uintptr_t low = UINTPTR_MAX, high = 0;
    image->page = getpagesize();
    for (int index = 0; index < image->segment_count; index++) {
        const ElfW(Phdr) *segment = &image->segments[index];
        if (segment->p_type != PT_LOAD) continue;
        if (segment->p_vaddr < low) low = segment->p_vaddr;
        if (segment->p_vaddr + segment->p_memsz > high) high = segment->p_vaddr + segment->p_memsz;
        if (segment->p_align < image->page) image->page = HOST_PAGE;
    }
    if (high <= low) return false;
    low = align_down(low, image->page);
    size_t size = align_up(high, image->page) - low;

    void *wanted = is_fixed ? (void *)low : NULL;
    void *span = REAL(mmap)(wanted, size + image->page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (span == MAP_FAILED || (is_fixed && span != wanted)) return false;
    image->start = align_up((uintptr_t)span, image->page);
    image->end = image->start + size;
    image->bias = image->start - low;
    return true;
}

static bool map_segment(const struct image *image, const ElfW(Phdr) *segment, int file, uint64_t file_size) {
    if (segment->p_filesz > segment->p_memsz || (uint64_t)segment->p_offset + segment->p_filesz > file_size) return false;
    uintptr_t start = image->bias + segment->p_vaddr, first = align_down(start, image->page);
    uintptr_t filled = start + segment->p_filesz, zeros = segment->p_filesz ? align_up(filled, HOST_PAGE) : first;
    uintptr_t end = align_up(start + segment->p_memsz, image->page);
    int protection = protection_of(segment), flags = MAP_PRIVATE | MAP_FIXED;

    if (segment->p_filesz) {
        off64_t offset = segment->p_offset - (start - first);
        if (REAL(mmap64)((void *)first, zeros - first, protection, flags, file, offset) == MAP_FAILED) return false;
        if (protection & PROT_WRITE) memset((void *)filled, 0, zeros - filled);
    }
    return end <= zeros || REAL(mmap)((void *)zeros, end - zeros, protection, flags | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

/* Gives what is wrong with the file, if anything is. */
static const char *map_file(struct image *image, int file) {
    ElfW(Ehdr) header;
    if (pread(file, &header, sizeof header, 0) != sizeof header || memcmp(header.e_ident, ELFMAG, SELFMAG)) {
        return "is not an ELF file";
    }
    if (header.e_machine != OWN_MACHINE) return "is for another CPU";
    if (header.e_type != ET_DYN && header.e_type != ET_EXEC) return "has not been linked";

    ssize_t size = header.e_phnum * sizeof(ElfW(Phdr));
    ElfW(Phdr) *segments = own_memory(size + 1);
    if (pread(file, segments, size, header.e_phoff) != size) return "is cut short";
    image->segments = segments;
    image->segment_count = header.e_phnum;
    if (!reserve_span(image, header.e_type == ET_EXEC)) return "has segments that do not fit into memory";

    uint64_t file_size = lseek64(file, 0, SEEK_END);
    for (int index = 0; index < header.e_phnum; index++) {
        const ElfW(Phdr) *segment = &segments[index];
        if (segment->p_type != PT_LOAD) continue;
        if (!map_segment(image, segment, file, file_size)) return "has a segment that cannot be mapped";
        /* Programs work out where they lie from the address of their headers. */
        if (segment->p_offset == 0 && header.e_phoff + size <= segment->p_filesz) {
            image->segments = (const ElfW(Phdr) *)(image->bias + segment->p_vaddr + header.e_phoff);
        }
    }
    image->entry = image->bias + header.e_entry;
    return NULL;
}

static void read_dynamic(struct image *image) {
    const ElfW(Phdr) *segment = find_segment(image, PT_DYNAMIC);
    image->dynamic = segment ? (const ElfW(Dyn) *)(image->bias + segment->p_vaddr) : NULL;
    image->strings = dynamic_table(image, DT_STRTAB);
    image->symbols = dynamic_table(image, DT_SYMTAB);
    image->versions = dynamic_table(image, DT_VERSYM);
    image->hash = dynamic_table(image, DT_HASH);
    image->gnu_hash = dynamic_table(image, DT_GNU_HASH);
    image->tls = find_segment(image, PT_TLS);
    image->is_global = dynamic_value(image, DT_FLAGS_1) & DF_1_GLOBAL;
    image->is_permanent = dynamic_value(image, DT_FLAGS_1) & DF_1_NODELETE;
    image->has_text_relocations = dynamic_value(image, DT_FLAGS) & DF_TEXTREL;
    for (const ElfW(Dyn) *entry = image->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        image->has_text_relocations |= entry->d_tag == DT_TEXTREL;
    }
}

struct image *map_image(const char *path, struct refusal *refusal) {
    struct image *image = own_memory(sizeof *image);
    image->path = own_text("%s", path);
    image->name = file_name(image->path);

    int file = REAL(open64)(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        refuse_with(refusal, NO_LIBRARY, image->name, "");
        return NULL;
    }
    const char *mistake = map_file(image, file);
    close(file);
    if (mistake) {
        refuse_with(refusal, REFUSED, mistake, image->name);
        return NULL;
    }
    read_dynamic(image);
    return image;
}

void protect_image(const struct image *image, bool is_relocating) {
    for (int index = 0; index < image->segment_count; index++) {
        const ElfW(Phdr) *segment = &image->segments[index];
        uintptr_t start = align_down(image->bias + segment->p_vaddr, image->page);
        size_t size = align_up(image->bias + segment->p_vaddr + segment->p_memsz, image->page) - start;
        /* lld may let RELRO reach past the last segment. */
        if (start < image->end && size > image->end - start) size = image->end - start;
        if (segment->p_type == PT_LOAD && image->has_text_relocations) {
            REAL(mprotect)((void *)start, size, protection_of(segment) | (is_relocating ? PROT_WRITE : 0));
        }
        /* Unlike glibc's loader, Android's takes the last page too. */
        if (segment->p_type == PT_GNU_RELRO && !is_relocating && !image->is_driver) {
            REAL(mprotect)((void *)start, size, PROT_READ);
        }
    }
}

/* GNU's hash table. Its chains start at symbol `first`, and the last hash of each is odd. */
struct gnu_table {
    uint32_t bucket_count, first;
    const uint32_t *buckets, *hashes;
};

static struct gnu_table gnu_table_of(const struct image *image) {
    const uint32_t *words = image->gnu_hash;
    const uint32_t *buckets = words + 4 + words[2] * (sizeof(long) / sizeof *words);
    return (struct gnu_table){words[0], words[1], buckets, buckets + words[0]};
}

size_t symbol_count(const struct image *image) {
    if (image->hash) return image->hash[1];
    if (!image->gnu_hash) return 0;
    struct gnu_table table = gnu_table_of(image);
    uint32_t last = 0;
    for (uint32_t bucket = 0; bucket < table.bucket_count; bucket++) {
        if (table.buckets[bucket] > last) last = table.buckets[bucket];
    }
    if (last == 0) return table.first;
    while (!(table.hashes[last - table.first] & 1)) last++;
    return last + 1;
}

static bool exports_as(const struct image *image, uint32_t index, const char *name) {
    const ElfW(Sym) *symbol = &image->symbols[index];
    bool is_hidden = image->versions && image->versions[index] & HIDDEN_VERSION;
    return symbol->st_shndx != SHN_UNDEF && ELF32_ST_BIND(symbol->st_info) != STB_LOCAL && !is_hidden &&
           !strcmp(image->strings + symbol->st_name, name);
}

static uint32_t find_by_gnu_hash(const struct image *image, const char *name) {
    struct gnu_table table = gnu_table_of(image);
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++) hash = hash * 33 + (unsigned char)*letter;
    for (uint32_t index = table.bucket_count ? table.buckets[hash % table.bucket_count] : 0; index; index++) {
        uint32_t own = table.hashes[index - table.first];
        if ((own | 1) == (hash | 1) && exports_as(image, index, name)) return index;
        if (own & 1) break;
    }
    return 0;
}

static uint32_t find_by_hash(const struct image *image, const char *name) {
    uint32_t hash = 0, bucket_count = image->hash[0];
    for (const char *letter = name; *letter; letter++) {
        hash = (hash << 4) + (unsigned char)*letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const uint32_t *buckets = image->hash + 2, *chain = buckets + bucket_count;
    uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0;
    while (index && !exports_as(image, index, name)) index = chain[index];
    return index;
}

const ElfW(Sym) *exported_symbol(const struct image *image, const char *name) {
    uint32_t index = 0;
    if (image->gnu_hash) index = find_by_gnu_hash(image, name);
    else if (image->hash) index = find_by_hash(image, name);
    return index ? &image->symbols[index] : NULL;
}

const char *wanted_library(const struct image *image, size_t symbol) {
    const char *at = dynamic_table(image, DT_VERNEED);
    for (size_t left = image->versions ? dynamic_value(image, DT_VERNEEDNUM) : 0; left > 0; left--) {
        const ElfW(Verneed) *library = (const void *)at;
        const char *version_at = at + library->vn_aux;
        for (int count = 0; count < library->vn_cnt; count++) {
            const ElfW(Vernaux) *version = (const void *)version_at;
            if (version->vna_other == (image->versions[symbol] & ~HIDDEN_VERSION)) return image->strings + library->vn_file;
            version_at += version->vna_next;
        }
        at += library->vn_next;
    }
    return NULL;
}
