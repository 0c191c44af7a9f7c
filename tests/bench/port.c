/* Times an artifact on the host with one thread, and through the simplest port: plain memory, and
 * transfers by memcpy(). Prints both times in milliseconds, and whether the outputs are equal. */
#define _POSIX_C_SOURCE 200809L /* NOLINT(bugprone-reserved-identifier) */
#include <lamina/port.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void* memory(void* context, int32_t index, int64_t bytes) {
  return aligned_alloc(64, (size_t)(bytes / 64 + 1) * 64);
}

static void copy(const lamina_transfer* transfer, int dimension, const char* from, char* to) {
  if (dimension == 0) {
    memcpy(to, from, (size_t)transfer->count[0]);
    return;
  }
  for (int64_t i = 0; i < transfer->count[dimension]; ++i) {
    copy(transfer, dimension - 1, from + i * transfer->source_pitch[dimension],
         to + i * transfer->destination_pitch[dimension]);
  }
}

static lamina_status start(void* context, int32_t channel, const lamina_transfer* transfer,
                           int64_t* ticket, lamina_error* error) {
  copy(transfer, transfer->dimensions - 1, transfer->source, transfer->destination);
  *ticket = 0;
  return LAMINA_OK;
}

static lamina_status wait_for(void* context, int32_t channel, int64_t ticket, lamina_error* error) {
  return LAMINA_OK;
}

static void must(lamina_status status) {
  if (status == LAMINA_OK) return;
  fprintf(stderr, "%s\n", lamina_last_error());
  exit(1);
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int main(int count, char** arguments) {
  lamina_model* model = NULL;
  lamina_context* contexts[2];
  const lamina_port port = {
      .size = sizeof port, .memory = memory, .start = start, .wait = wait_for};
  must(lamina_model_load(count > 1 ? arguments[1] : NULL, NULL, &model));
  must(lamina_context_create(model, 1, &contexts[0]));
  must(lamina_context_create_on_port(model, &port, &contexts[1]));

  for (int32_t i = 0; i < lamina_input_count(model); ++i) {
    /* As floats, too, bytes below 64 are finite and not huge. */
    const int64_t bytes = lamina_input(model, i)->bytes;
    unsigned char* input = malloc((size_t)bytes);
    for (int64_t at = 0; at < bytes; ++at) input[at] = (unsigned char)(32 + at * at % 31);
    for (int side = 0; side < 2; ++side) must(lamina_bind_input(contexts[side], i, input, NULL));
  }
  size_t total = 0;
  for (int32_t i = 0; i < lamina_output_count(model); ++i)
    total += (size_t)(lamina_output(model, i)->bytes / 8 + 1) * 8;
  char* outputs = calloc(2, total);
  for (int side = 0; side < 2; ++side) {
    char* next = outputs + side * total;
    for (int32_t i = 0; i < lamina_output_count(model); ++i) {
      must(lamina_bind_output(contexts[side], i, next, NULL));
      next += (lamina_output(model, i)->bytes / 8 + 1) * 8;
    }
  }

  /* The two take turns, so that a change in the machine's load meets both. */
  double best[2] = {1e30, 1e30};
  for (const double began = milliseconds(); milliseconds() < began + 500;) {
    for (int run = 0; run < 6; ++run) {
      const double before = milliseconds();
      must(lamina_run(contexts[run / 3]));
      const double taken = milliseconds() - before;
      if (taken < best[run / 3]) best[run / 3] = taken;
    }
  }
  printf("%.4f %.4f %d\n", best[0], best[1], memcmp(outputs, outputs + total, total) == 0);
  return 0;
}
