/* An application as it was written for ABI 1. Never change it: it stands for those that users keep.
 * It runs ARTIFACT with the plugins in FOLDER, from standard input to standard output. */
#include <stdio.h>
#include <stdlib.h>

#include "lamina/runtime.h"

static void check(lamina_status status) {
  if (status == LAMINA_OK) return;
  fprintf(stderr, "%s\n", lamina_last_error());
  exit(1);
}

int main(int count, const char** arguments) {
  if (count != 3) return 2;
  const lamina_load_options options = {
      .size = sizeof options, .plugin_path_count = 1, .plugin_paths = &arguments[2]};
  lamina_model* model;
  lamina_context* context;
  check(lamina_model_load(arguments[1], &options, &model));
  check(lamina_context_create(model, 2, &context));

  const lamina_io *x = lamina_input(model, 0), *y = lamina_output(model, 0);
  void *input = malloc(x->bytes), *output = malloc(y->bytes);
  if (fread(input, x->bytes, 1, stdin) != 1) return 2;
  check(lamina_bind_input(context, 0, input, x->strides));
  check(lamina_bind_output(context, 0, output, NULL));
  check(lamina_run(context));
  fwrite(output, y->bytes, 1, stdout);

  lamina_context_free(context);
  lamina_model_free(model);
  free(input);
  free(output);
  return 0;
}
