/* A plugin as it was written for ABI 1. Never change it: it stands for those that users keep.
 * Difference gives x[i] - x[i - 1] along the last of two axes, with x[-1] = 0. */
#include <stdio.h>
#include <string.h>

#include "lamina/abi.h"

static lamina_status create(const lamina_node* node, void** state, lamina_error* error) {
  const lamina_tensor* x = node->input_count == 1 ? node->inputs[0] : NULL;
  if (x == NULL || x->dtype != LAMINA_F32 || x->shape.rank != 2) {
    snprintf(error->text, sizeof error->text, "it takes one float32 matrix");
    return LAMINA_DECLINED;
  }
  *state = (void*)x;
  return LAMINA_OK;
}

static void destroy(void* state) { (void)state; }

static lamina_status shape(const void* state, const lamina_shape_sink* sink, lamina_error* error) {
  (void)error;
  const lamina_tensor* x = state;
  const lamina_output_shape y = {.size = sizeof y, .dtype = LAMINA_F32, .shape = x->shape};
  sink->output(sink->context, &y);
  return LAMINA_OK;
}

static lamina_status run(const void* state, const lamina_tile* tile, lamina_error* error) {
  (void)state;
  (void)error;
  const lamina_view *x = tile->inputs[0], *y = tile->outputs[0];
  float* row = tile->scratch[0];
  for (int64_t r = 0; r < y->extent[0]; ++r) {
    row[0] = 0;
    for (int64_t i = 0; i < x->extent[1]; ++i) {
      row[x->pad_before[1] + i] = ((const float*)x->data)[r * x->stride[0] + i * x->stride[1]];
    }
    for (int64_t i = 0; i < y->extent[1]; ++i) {
      ((float*)y->data)[r * y->stride[0] + i * y->stride[1]] = row[i + 1] - row[i];
    }
  }
  return LAMINA_OK;
}

static lamina_status dataflow(const void* state, const lamina_dataflow_sink* sink,
                              lamina_error* error) {
  (void)error;
  const int64_t* dims = ((const lamina_tensor*)state)->shape.dims;
  const lamina_pass pass = {.size = sizeof pass, .rank = 2, .extent = {dims[0], dims[1]}};
  const lamina_axis_map rows = {.kind = LAMINA_MAP_SAME, .axis = 0};
  const lamina_axis_map columns = {.kind = LAMINA_MAP_SAME, .axis = 1};
  const lamina_axis_map pairs = {LAMINA_MAP_WINDOW, 1, 2, 1, 1, 1, 1};
  const lamina_access read = {.size = sizeof read, .rank = 2, .axes = {rows, pairs}};
  const lamina_access write = {.size = sizeof write,
                               .operand = LAMINA_OPERAND_OUTPUT,
                               .mode = LAMINA_ACCESS_WRITE,
                               .rank = 2,
                               .axes = {rows, columns}};
  sink->pass(sink->context, &pass);
  sink->access(sink->context, &read);
  sink->access(sink->context, &write);
  return LAMINA_OK;
}

static lamina_status scratch(const void* state, int32_t pass, const lamina_shape* extent,
                             const lamina_scratch_sink* sink, lamina_error* error) {
  (void)state;
  (void)pass;
  (void)error;
  const lamina_tile_buffer row = {.size = sizeof row, .bytes = (extent->dims[1] + 1) * 4};
  sink->tile(sink->context, &row);
  return LAMINA_OK;
}

static const void* extension(const char* name) {
  static const char* const lines[] = {"f32[5,37]", NULL};
  static const lamina_examples examples = {.size = sizeof examples, .lines = lines};
  static const lamina_dataflow_hooks flow = {.size = sizeof flow, .describe = dataflow};
  static const lamina_scratch_hooks memory = {.size = sizeof memory, .per_tile = scratch};
  if (strcmp(name, LAMINA_EXTENSION_EXAMPLES) == 0) return &examples;
  if (strcmp(name, LAMINA_EXTENSION_DATAFLOW) == 0) return &flow;
  if (strcmp(name, LAMINA_EXTENSION_SCRATCH) == 0) return &memory;
  return NULL;
}

const lamina_plugin* lamina_plugin_entry(void) {
  static const lamina_kernel f32 = {.size = sizeof f32, .revision = 1, .exact = true, .run = run};
  static const lamina_kernel* const kernels[] = {&f32};
  static const lamina_layer layer = {.size = sizeof layer,
                                     .domain = "com.example",
                                     .type = "Difference",
                                     .first_opset = 1,
                                     .create = create,
                                     .destroy = destroy,
                                     .shape = shape,
                                     .kernel_count = 1,
                                     .kernels = kernels,
                                     .extension = extension};
  static const lamina_layer* const layers[] = {&layer};
  static const lamina_plugin plugin = {.size = sizeof plugin,
                                       .abi_version = LAMINA_ABI_VERSION,
                                       .name = "difference",
                                       .version = "1.0",
                                       .layer_count = 1,
                                       .layers = layers};
  return &plugin;
}
