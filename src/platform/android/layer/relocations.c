/* Writes addresses into an image, from plain tables, Android's packed ones and RELR. */
#include "layer.h"

#ifdef __arm__
#define HAS_ADDENDS false
#define SYMBOL_OF ELF32_R_SYM
#define TYPE_OF ELF32_R_TYPE
#define DT_PLAIN DT_REL
#define DT_PLAIN_SIZE DT_RELSZ
#define DT_PACKED 0x6000000f
#define R_ABSOLUTE R_ARM_ABS32
#define R_OWN(name) R_ARM_##name
#define R_TLS_MODULE R_ARM_TLS_DTPMOD32
#define R_TLS_OFFSET R_ARM_TLS_DTPOFF32
#define R_TLS_STATIC R_ARM_TLS_TPOFF32
#else
#define HAS_ADDENDS true
#define SYMBOL_OF ELF64_R_SYM
#define TYPE_OF ELF64_R_TYPE
#define DT_PLAIN DT_RELA
#define DT_PLAIN_SIZE DT_RELASZ
#define DT_PACKED 0x60000011
#define R_ABSOLUTE R_AARCH64_ABS64
#define R_OWN(name) R_AARCH64_##name
#define R_TLS_MODULE R_AARCH64_TLS_DTPMOD
#define R_TLS_OFFSET R_AARCH64_TLS_DTPREL
#define R_TLS_STATIC R_AARCH64_TLS_TPREL
#endif
#define DT_PACKED_SIZE (DT_PACKED + 1)
/* Each RELR table's tags for its address and its size: the standard ones, and those that Android had first. */
static const long relr_tags[][2] = {{36, 35}, {0x6fffe000, 0x6fffe001}};

struct relocation {
    uintptr_t offset, info, addend;
};

struct linking {
    struct image *image;
    const struct image *root;
    struct refusal *refusal;
    /* Tables are sorted by symbol, so the last answer often serves again. */
    size_t bound;
    struct binding binding;
    /* A resolver may call other functions, so resolvers run in a second pass. */
    bool is_second_pass, needs_second_pass;
};

static bool uncovered_relocation(const struct linking *linking, const char *what) {
    return refuse_with(linking->refusal, NOT_COVERED, what, linking->image->name);
}

static bool apply_tls(const struct linking *linking, unsigned type, uintptr_t *place, uintptr_t addend) {
    const struct image *owner = linking->binding.image;
    if (!owner) return uncovered_relocation(linking, "a weak thread-local variable");
    size_t offset = linking->binding.symbol->st_value + addend;
    switch (type) {
    case R_TLS_MODULE: *place = owner->tls_module; return true;
    case R_TLS_OFFSET: *place = offset; return true;
    case R_TLS_STATIC:
        if (!owner->is_program) return uncovered_relocation(linking, "the initial-exec model of thread-local storage");
        *place = program_tls_offset(owner) + offset;
        return true;
    default: write_tls_descriptor(place, owner, offset); return true;
    }
}

static bool apply(struct linking *linking, struct relocation relocation) {
    struct image *image = linking->image;
    unsigned type = TYPE_OF(relocation.info);
    if (type == R_OWN(NONE) || (linking->is_second_pass && type != R_OWN(IRELATIVE))) return true;
    uintptr_t *place = (uintptr_t *)(image->bias + relocation.offset);
    if ((uintptr_t)place - image->start >= image->end - image->start) {
        return refuse_with(linking->refusal, REFUSED, "has a relocation outside its segments", image->name);
    }
    bool is_slot = type == R_OWN(GLOB_DAT) || type == R_OWN(JUMP_SLOT);
    uintptr_t addend = HAS_ADDENDS || is_slot ? relocation.addend : *place;

    if (type == R_OWN(RELATIVE)) {
        *place = image->bias + addend;
        return true;
    }
    if (type == R_OWN(IRELATIVE)) {
        if (linking->is_second_pass) *place = call_resolver(image->bias + addend);
        linking->needs_second_pass = true;
        return true;
    }

    struct binding *binding = &linking->binding;
    size_t symbol = SYMBOL_OF(relocation.info);
    if (symbol != linking->bound && !bind_symbol(image, symbol, linking->root, binding, linking->refusal)) return false;
    linking->bound = symbol;
    switch (type) {
    case R_OWN(GLOB_DAT):
    case R_OWN(JUMP_SLOT):
    case R_ABSOLUTE:
#ifdef __arm__
    case R_ARM_REL32:
        if (type == R_ARM_REL32) addend -= (uintptr_t)place;
#endif
        *place = (uintptr_t)(binding->image ? address_of_symbol(binding->image, binding->symbol) : binding->address) + addend;
        return true;
    case R_TLS_MODULE:
    case R_TLS_OFFSET:
    case R_TLS_STATIC:
#ifdef __aarch64__
    case R_AARCH64_TLSDESC:
#endif
        return apply_tls(linking, type, place, addend);
    default: return uncovered_relocation(linking, own_text("a relocation of type %u", type));
    }
}

static bool apply_plain(struct linking *linking, long address_tag, long size_tag) {
    const uintptr_t *word = (const uintptr_t *)(linking->image->bias + dynamic_value(linking->image, address_tag));
    const uintptr_t *end = word + dynamic_value(linking->image, size_tag) / sizeof *word;
    for (; word < end; word += HAS_ADDENDS ? 3 : 2) {
        if (!apply(linking, (struct relocation){word[0], word[1], HAS_ADDENDS ? word[2] : 0})) return false;
    }
    return true;
}

static uintptr_t read_signed_leb128(const uint8_t **bytes) {
    uint64_t value = 0;
    unsigned shift = 0, byte;
    do {
        byte = *(*bytes)++;
        if (shift < 64) value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80);
    if (shift < 64 && byte & 0x40) value |= UINT64_MAX << shift;
    return value;
}

/* After "APS2" come groups of differences, and each group may share some of its fields. */
static bool apply_packed(struct linking *linking) {
    enum { SHARES_INFO = 1, SHARES_STEP = 2, SHARES_ADDEND = 4, HAS_ADDEND = 8 };
    if (!dynamic_value(linking->image, DT_PACKED_SIZE)) return true;
    const uint8_t *bytes = (const uint8_t *)(linking->image->bias + dynamic_value(linking->image, DT_PACKED) + 4);
    intptr_t left = read_signed_leb128(&bytes);
    struct relocation relocation = {.offset = read_signed_leb128(&bytes)};
    while (left > 0) {
        intptr_t size = read_signed_leb128(&bytes);
        uintptr_t flags = read_signed_leb128(&bytes), step = flags & SHARES_STEP ? read_signed_leb128(&bytes) : 0;
        if (size <= 0) return refuse_with(linking->refusal, REFUSED, "has damaged relocations", linking->image->name);
        if (flags & SHARES_INFO) relocation.info = read_signed_leb128(&bytes);
        if (!(flags & HAS_ADDEND)) relocation.addend = 0;
        else if (flags & SHARES_ADDEND) relocation.addend += read_signed_leb128(&bytes);

        for (left -= size; size > 0; size--) {
            relocation.offset += flags & SHARES_STEP ? step : read_signed_leb128(&bytes);
            if (!(flags & SHARES_INFO)) relocation.info = read_signed_leb128(&bytes);
            if (flags & HAS_ADDEND && !(flags & SHARES_ADDEND)) relocation.addend += read_signed_leb128(&bytes);
            if (!apply(linking, relocation)) return false;
        }
    }
    return true;
}

/* An even word is an address. An odd one has a bit for each of the words that follow the last. */
static void apply_relr(const struct image *image, const long tags[2]) {
    const uintptr_t *word = (const uintptr_t *)(image->bias + dynamic_value(image, tags[0]));
    const uintptr_t *end = word + dynamic_value(image, tags[1]) / sizeof *word;
    for (uintptr_t *place = (uintptr_t *)image->bias; word < end; word++) {
        if (*word % 2 == 0) {
            place = (uintptr_t *)(image->bias + *word);
            *place++ += image->bias;
            continue;
        }
        for (unsigned bit = 1; bit < 8 * sizeof *word; bit++, place++) {
            if (*word >> bit & 1) *place += image->bias;
        }
    }
}

static bool apply_all(struct linking *linking) {
    return apply_packed(linking) && apply_plain(linking, DT_PLAIN, DT_PLAIN_SIZE) &&
           apply_plain(linking, DT_JMPREL, DT_PLTRELSZ);
}

bool relocate(struct image *image, const struct image *root, struct refusal *refusal) {
    struct linking linking = {.image = image, .root = root, .refusal = refusal, .bound = SIZE_MAX};
    protect_image(image, true);
    for (size_t index = 0; index < COUNT(relr_tags); index++) apply_relr(image, relr_tags[index]);
    if (!apply_all(&linking)) return false;
    linking.is_second_pass = true;
    if (linking.needs_second_pass && !apply_all(&linking)) return false;
    protect_image(image, false);
    return true;
}
