/* Runs an artifact through the port and on the host, and compares the outputs bit for bit.
 *
 *     lamina compile net.onnx --calib images --target my-device.yaml -o net.lam
 *     build/check_port net.lam */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "my_port.h"

static void check(lamina_status status) {
  if (status == LAMINA_OK) return;
  fprintf(stderr, "error: %s\n", lamina_last_error());
  exit(1);
}

/* Buffers live until the program ends. */
static void* zeros(const lamina_io* io) {
  void* data = calloc((size_t)io->bytes + 1, 1);
  if (data == NULL) abort();
  return data;
}

/* Floats and bytes get noise. Wider integers may be indices, and stay zero. */
static void* noise(const lamina_io* io) {
  void* data = zeros(io);
  if (io->dtype == LAMINA_F32) {
    for (int64_t i = 0; i < io->bytes / 4; ++i) ((float*)data)[i] = (float)(rand() % 256) / 256;
  } else if (io->dtype == LAMINA_U8 || io->dtype == LAMINA_I8) {
    for (int64_t i = 0; i < io->bytes; ++i) ((unsigned char*)data)[i] = (unsigned char)rand();
  }
  return data;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s ARTIFACT\n", argv[0]);
    return 2;
  }
  lamina_model* model;
  lamina_context *device, *host;
  check(lamina_model_load(argv[1], NULL, &model));
  check(lamina_context_create_on_port(model, &my_port, &device));
  check(lamina_context_create(model, 1, &host));
  for (int32_t i = 0; i < lamina_input_count(model); ++i) {
    const void* data = noise(lamina_input(model, i));
    check(lamina_bind_input(device, i, data, NULL));
    check(lamina_bind_input(host, i, data, NULL));
  }
  const int32_t count = lamina_output_count(model);
  void *of_device[count + 1], *of_host[count + 1];
  for (int32_t i = 0; i < count; ++i) {
    check(lamina_bind_output(device, i, of_device[i] = zeros(lamina_output(model, i)), NULL));
    check(lamina_bind_output(host, i, of_host[i] = zeros(lamina_output(model, i)), NULL));
  }
  check(lamina_run(device));
  check(lamina_run(host));

  int status = 0;
  for (int32_t i = 0; i < count; ++i) {
    const lamina_io* io = lamina_output(model, i);
    const bool is_same = memcmp(of_device[i], of_host[i], (size_t)io->bytes) == 0;
    printf("%s: %s\n", io->name, is_same ? "the host's bits" : "other bits than the host's");
    if (!is_same) status = 1;
  }
  return status;
}
