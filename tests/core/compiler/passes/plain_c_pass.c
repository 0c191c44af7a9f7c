/* A graph pass without the wrapper. It makes the readers of each Relu that follows another read the
 * first. With DECLINE it then declines, which must undo its edits. */
#include <string.h>

#include "lamina/abi.h"

static bool is_relu(const lamina_node* node) { return node && strcmp(node->type, "Relu") == 0; }

static lamina_status run(const lamina_editor* graph, lamina_error* error) {
  void* context = graph->context;
  for (const lamina_node* node = NULL; (node = graph->next_node(context, node)) != NULL;) {
    if (!is_relu(node) || !is_relu(graph->producer(context, node->inputs[0]))) continue;
    const lamina_status status = graph->replace(context, node->outputs[0], node->inputs[0], error);
    if (status != LAMINA_OK) return status;
  }
#ifdef DECLINE
  return LAMINA_DECLINED;
#else
  return LAMINA_OK;
#endif
}

static const void* extension(const char* name) {
  static const char* const examples[] = {"Relu(Relu(Relu(f32[9])))", NULL};
  static const lamina_graph_pass pass = {
      .size = sizeof pass, .name = "one-relu", .run = run, .examples = examples};
  static const lamina_graph_pass* const all[] = {&pass};
  static const lamina_graph_passes passes = {sizeof passes, 1, all};
  return strcmp(name, LAMINA_EXTENSION_GRAPH_PASSES) == 0 ? &passes : NULL;
}

LAMINA_EXPORT const lamina_plugin* lamina_plugin_entry(void) {
  static const lamina_plugin plugin = {.size = sizeof plugin,
                                       .abi_version = LAMINA_ABI_VERSION,
                                       .name = "plain",
                                       .extension = extension};
  return &plugin;
}
