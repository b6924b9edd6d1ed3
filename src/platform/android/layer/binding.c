/* Which definition an import gets. */
#include "layer.h"

#include <sys/auxv.h>

uintptr_t call_resolver(uintptr_t resolver) {
    uint64_t facts[3] = {sizeof facts, getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};
#ifdef __arm__
    unsigned long capabilities = facts[1];
#else
    /* The bit says that there is a second argument. */
    unsigned long capabilities = facts[1] | 1UL << 62;
#endif
    /* Before Android 11, a resolver is told nothing. */
    if (api_level < 30) capabilities = 0;
    return ((uintptr_t(*)(unsigned long, const void *))resolver)(capabilities, facts);
}

void *address_of_symbol(const struct image *image, const ElfW(Sym) *symbol) {
    int type = ELF32_ST_TYPE(symbol->st_info);
    if (type == STT_TLS) return tls_address(image, symbol->st_value);
    uintptr_t address = symbol->st_value + (symbol->st_shndx == SHN_ABS ? 0 : image->bias);
    return (void *)(type == STT_GNU_IFUNC ? call_resolver(address) : address);
}

static bool find_in(const struct image *image, const char *name, struct binding *binding) {
    binding->symbol = exported_symbol(image, name);
    binding->image = binding->symbol ? image : NULL;
    return binding->symbol;
}

bool find_definition(const char *name, const struct image *root, struct binding *binding) {
    for (const struct image *image = images; image; image = image->next) {
        if (image->is_global && image->group && !image->is_gone && find_in(image, name, binding)) return true;
    }
    for (size_t index = 0; root && index < root->group_count; index++) {
        /* A driver stands in for an app, whose names come before no library's. */
        if (!root->group[index]->is_driver && find_in(root->group[index], name, binding)) return true;
    }
    return false;
}

/* Whether the device may well have a name that nothing here knows. */
static bool may_exist(const struct image *image, const char *name, const char *library) {
    if (library) return is_system_library(library);
    /* bionic has many helpers that no header declares. */
    if (starts_with(name, "__")) return true;
    /* Android loads only `lib*.so`. Any other is a plug-in, as for Node or Python, and gets names from its host. */
    if (!image->is_program && !starts_with(image->name, "lib")) return true;
    for (size_t index = 0; index < image->needed_count; index++) {
        if (image->needed[index]->is_systems && !is_listed_whole(image->needed[index]->name)) return true;
    }
    return false;
}

static bool bind_for_driver(const char *name, const struct image *root, bool is_glibcs, struct binding *binding) {
    if (!is_glibcs) return find_definition(name, root, binding);
    const struct name *known = find_name(name);
    binding->address = known && known->is_for_drivers ? address_of_name(known) : dlsym(own_library, name);
    return binding->address;
}

bool bind_symbol(struct image *image, size_t index, const struct image *root, struct binding *binding,
                 struct refusal *refusal) {
    const ElfW(Sym) *symbol = &image->symbols[index];
    const char *name = image->strings + symbol->st_name;
    int strength = ELF32_ST_BIND(symbol->st_info);
    bool is_weak = strength == STB_WEAK;

    *binding = (struct binding){.image = image, .symbol = symbol};
    bool prefers_own = image->is_driver || dynamic_value(image, DT_FLAGS) & DF_SYMBOLIC;
    if (strength == STB_LOCAL || (prefers_own && symbol->st_shndx != SHN_UNDEF)) return true;

    *binding = (struct binding){0};
    const char *library = wanted_library(image, index);
    if (image->is_driver) {
        return bind_for_driver(name, root, library, binding) || is_weak || refuse_with(refusal, NO_SYMBOL, name, "");
    }
    if (find_definition(name, root, binding)) return true;

    const struct name *known = find_name(name);
    if (known && known->level > api_level) return is_weak || refuse_with(refusal, TOO_NEW, name, image->name);
    if (known) {
        image->uses_libc = true;
        binding->address = address_of_name(known);
        return true;
    }
    if (root->is_driver && find_in(root, name, binding)) return true;
    /* What a weak import stands for is most often a hook that nobody has. */
    if (is_weak) return true;
    if (!may_exist(image, name, library)) return refuse_with(refusal, NO_SYMBOL, name, image->name);
    image->uses_libc = true;
    binding->address = trap_for(name);
    return true;
}
