/* run_raw NET.lam INPUTS OUTPUTS: runs an artifact on two threads through the C API, which unlike
 * the command takes inputs that lie outside the calibrated range.
 *
 * INPUTS holds the bytes of one input after another. For each output, OUTPUTS gets its real shape
 * as int64 and then its whole buffer. A model with state runs three times, as the stored one did.
 */
#include <lamina/runtime.h>
#include <stdio.h>
#include <stdlib.h>

static void require(bool condition, const char* fault) {
  if (condition) return;
  fprintf(stderr, "%s\n", fault);
  exit(1);
}

static void expect_ok(lamina_status status) { require(status == LAMINA_OK, lamina_last_error()); }

/* An empty tensor needs a buffer too. */
static void* buffer_for(const lamina_io* io) { return calloc((size_t)io->bytes + 1, 1); }

int main(int argc, char** argv) {
  require(argc == 4, "usage: run_raw NET.lam INPUTS OUTPUTS");
  FILE *inputs = fopen(argv[2], "rb"), *outputs = fopen(argv[3], "wb");
  require(inputs != NULL && outputs != NULL, "a file cannot be opened");
  lamina_model* model = NULL;
  lamina_context* context = NULL;
  expect_ok(lamina_model_load(argv[1], NULL, &model));
  expect_ok(lamina_context_create(model, 2, &context));

  for (int i = 0; i < lamina_input_count(model); ++i) {
    void* buffer = buffer_for(lamina_input(model, i));
    const size_t bytes = (size_t)lamina_input(model, i)->bytes;
    require(fread(buffer, 1, bytes, inputs) == bytes, "the inputs are too short");
    expect_ok(lamina_bind_input(context, i, buffer, NULL));
  }
  const int output_count = lamina_output_count(model);
  void** results = calloc((size_t)output_count, sizeof *results);
  for (int i = 0; i < output_count; ++i) {
    results[i] = buffer_for(lamina_output(model, i));
    expect_ok(lamina_bind_output(context, i, results[i], NULL));
  }
  for (int left = lamina_state_bytes(model) > 0 ? 3 : 1; left > 0; --left)
    expect_ok(lamina_run(context));
  for (int i = 0; i < output_count; ++i) {
    lamina_shape shape;
    expect_ok(lamina_output_real_shape(context, i, &shape));
    fwrite(shape.dims, sizeof shape.dims[0], (size_t)shape.rank, outputs);
    fwrite(results[i], 1, (size_t)lamina_output(model, i)->bytes, outputs);
  }
  free(results);
  fclose(inputs);
  return fclose(outputs) != 0;
}
