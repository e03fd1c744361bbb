/* A qemu plugin that prints how many instructions a single-threaded guest ran.
 *
 * Debian ships no header for plugins, so the few calls of qemu 7's interface are declared here. */
#include <inttypes.h>
#include <stdio.h>

typedef uint64_t plugin_id;
struct block;
enum { INLINE_ADD_U64 };

size_t qemu_plugin_tb_n_insns(const struct block *block);
void qemu_plugin_register_vcpu_tb_exec_inline(struct block *block, int operation, void *target,
                                              uint64_t amount);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin_id id, void (*call)(plugin_id, struct block *));
void qemu_plugin_register_atexit_cb(plugin_id id, void (*call)(plugin_id, void *), void *data);

int qemu_plugin_version = 1;
static uint64_t instructions;

static void count_whenever_run(plugin_id, struct block *block) {
    qemu_plugin_register_vcpu_tb_exec_inline(block, INLINE_ADD_U64, &instructions,
                                             qemu_plugin_tb_n_insns(block));
}

static void print_count(plugin_id, void *) { dprintf(1, "%" PRIu64 "\n", instructions); }

int qemu_plugin_install(plugin_id id, const void *, int, char **) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, count_whenever_run);
    qemu_plugin_register_atexit_cb(id, print_count, NULL);
    return 0;
}
