/* A plugin for qemu 7.2, which writes how many guest instructions ran to the file that its argument names.
 * Debian has no header for it. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef uint64_t plugin;
struct block;
enum { ADD };

void qemu_plugin_register_vcpu_tb_trans_cb(plugin, void (*)(plugin, struct block *));
void qemu_plugin_register_vcpu_tb_exec_inline(struct block *, int operation, void *counter, uint64_t operand);
void qemu_plugin_register_atexit_cb(plugin, void (*)(plugin, void *), void *);
size_t qemu_plugin_tb_n_insns(const struct block *);

const int qemu_plugin_version = 1;
static unsigned long long instructions;

static void count_block(plugin self, struct block *block) {
    (void)self;
    qemu_plugin_register_vcpu_tb_exec_inline(block, ADD, &instructions, qemu_plugin_tb_n_insns(block));
}

static void write_count(plugin self, void *path) {
    (void)self;
    FILE *file = fopen(path, "w");
    if (!file) return;
    fprintf(file, "%llu", instructions);
    fclose(file);
}

int qemu_plugin_install(plugin self, const void *about, int count, char **arguments) {
    (void)about;
    if (count != 1) return 1;
    qemu_plugin_register_vcpu_tb_trans_cb(self, count_block);
    qemu_plugin_register_atexit_cb(self, write_count, strdup(strchr(arguments[0], '=') + 1));
    return 0;
}
