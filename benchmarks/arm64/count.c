// A plugin for QEMU 7.2 that counts the instructions of one thread.
// Each time the guest calls getppid, the count so far is written to the file that COUNT_FILE names.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define ARM64_GETPPID 173
#define ADD_TO_COUNTER 0

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_inline(void *, int, void *, uint64_t);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t, void (*)(uint64_t, unsigned, int64_t));
size_t qemu_plugin_tb_n_insns(void *);

int qemu_plugin_version = 1;
static uint64_t count;

static void on_block(uint64_t id, void *block) {
  qemu_plugin_register_vcpu_tb_exec_inline(block, ADD_TO_COUNTER, &count, qemu_plugin_tb_n_insns(block));
}

static void on_system_call(uint64_t id, unsigned cpu, int64_t number) {
  FILE *file = number == ARM64_GETPPID ? fopen(getenv("COUNT_FILE"), "w") : NULL;
  if (file) fprintf(file, "%" PRIu64, count), fclose(file);
}

int qemu_plugin_install(uint64_t id, void *info, int argc, char **argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_block);
  qemu_plugin_register_vcpu_syscall_cb(id, on_system_call);
  return 0;
}
