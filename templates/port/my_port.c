/* The port of the device in my-device.yaml. As it stands, the CPU plays the device's part, so it
 * works anywhere. Each comment that begins with "Device:" marks what to replace. */
#include "my_port.h"

#include <string.h>

/* These must agree with the target file. */
enum { scratchpad_bytes = 64 << 10, external_bytes = 64 << 20, channel_count = 2 };

/* Device: the addresses at which this core sees the memories. Firmware takes the last memory from
 * its block, and needs no `external`. */
static _Alignas(64) char scratchpad[scratchpad_bytes];
static _Alignas(64) char external[external_bytes];

static void* memory(void* context, int32_t index, int64_t bytes) {
  (void)context;
  if (index == 0) return bytes <= scratchpad_bytes ? scratchpad : NULL;
  return bytes <= external_bytes ? external : NULL;
}

/* This engine does a transfer as late as it may, as a slow one would. So a missing wait shows. */
static struct channel {
  lamina_transfer pending;
  int64_t started, finished; /* Tickets. */
} channels[channel_count];

/* Device: poll the channel's status, or sleep until its interrupt. */
static void finish(struct channel* channel) {
  if (channel->finished == channel->started) return;
  const lamina_transfer* transfer = &channel->pending;
  const int64_t rows = transfer->dimensions == 1 ? 1 : transfer->count[1];
  for (int64_t row = 0; row < rows; ++row) {
    memcpy((char*)transfer->destination + row * transfer->destination_pitch[1],
           (const char*)transfer->source + row * transfer->source_pitch[1],
           (size_t)transfer->count[0]);
  }
  channel->finished = channel->started;
}

static lamina_status start(void* context, int32_t index, const lamina_transfer* transfer,
                           int64_t* ticket, lamina_error* error) {
  (void)context, (void)error;
  struct channel* channel = &channels[index];
  finish(channel); /* The queue has room for one descriptor. */
  /* Device: clean the source from the cache, translate the addresses, write the descriptor and
   * start the channel. On a failure, write the reason to error->text and return LAMINA_FAILED. */
  channel->pending = *transfer;
  *ticket = ++channel->started;
  return LAMINA_OK;
}

static lamina_status await(void* context, int32_t index, int64_t ticket, lamina_error* error) {
  (void)context, (void)error;
  if (ticket > channels[index].finished) finish(&channels[index]);
  /* Device: invalidate the destination in the cache. */
  return LAMINA_OK;
}

/* Device: unless job->on_application_core is set, hand the tile to the compute unit, and wait for
 * it. If kernels run on the core that calls the port, leave this function out. */
static lamina_status compute(void* context, const lamina_job* job, lamina_error* error) {
  (void)context;
  return job->run(job, error);
}

const lamina_port my_port = {.size = sizeof my_port,
                             .memory = memory,
                             .start = start,
                             .wait = await,
                             .compute = compute,
                             .target = "my-device"};
