#include "program.h"

#include <string.h>

#include "processor.h"
#include "system.h"

#define STRUCT(Name, ...) Name as_##Name;
#define KERNEL(name, Name, ...) STRUCT(Name)
#define ENUM(...)
typedef union {
#include "steps.def"
} Parameters;

// Returns the position after the step.
static i64 load_parameters(const Run *run, const Step *step, Parameters *parameters) {
  const i64 *words = (const i64 *)(step + 1);
  const Relocation *relocations = (const Relocation *)(words + step->parameter_words);
  memcpy(parameters, words, step->parameter_words * sizeof *words);
  for (i64 i = 0; i < step->relocation_count; i++) {
    char *address = run->buffers[relocations[i].buffer] + words[relocations[i].word];
    memcpy((i64 *)parameters + relocations[i].word, &address, sizeof address);
  }
  return (const i64 *)(relocations + step->relocation_count) - run->words;
}

void run_program(Run *run, double pause_at) {
  const Header *header = (const Header *)run->words;
  const FloatMode callers_mode = float_mode();
  set_float_mode(KERNEL_FLOAT_MODE);
  Parameters parameters;
  Job job = {.parameters = &parameters, .scratch = run->buffers[0] + header->scratch_offset,
             .scratch_bytes = header->scratch_bytes, .fault = &run->has_fault};
  bool has_pool = false;
  double before = run->totals ? seconds_now() : 0;
  while (run->position >= 0) {
    const Step *step = (const Step *)(run->words + run->position);
    run->position = load_parameters(run, step, &parameters);
    if (step->kernel == JUMP) {
      const Jump *jump = &parameters.as_Jump;
      run->position = !jump->condition || *jump->condition ? jump->if_true : jump->if_false;
    } else {
      job.kernel = run->kernels[step->kernel];
      if (step->tasks > 1 && !has_pool) has_pool = pool_acquire(run->pool);
      for (job.round = 0; job.round < step->rounds; job.round++) {
        Task task = {0, job.round, job.scratch, job.fault};
        if (step->tasks > 1 && has_pool) pool_run(run->pool, &job, step->tasks);
        else for (; task.index < step->tasks; task.index++) job.kernel(&parameters, task);
      }
      if (run->totals) {
        const double now = seconds_now();
        run->totals[step->number].seconds += now - before, run->totals[step->number].calls++, before = now;
      }
    }
    if (run->has_fault || seconds_lately() > pause_at) break;
  }
  if (has_pool) pool_release(run->pool);
  set_float_mode(callers_mode);
}
