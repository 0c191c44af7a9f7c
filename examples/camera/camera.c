/* Detects objects in a camera's frames, classifies the crop of each with a second model, and writes
 * one line of JSON for each box. Both models read the frame where it lies.
 *
 *     frames="--input-format nv12 --frame-size 1280x720 --calib photos/"
 *     lamina compile yolox.onnx $frames --detector yolox --channels bgr --resize letterbox \
 *         --letterbox-anchor top-left --pad-value 114 -o detector.lam
 *     lamina compile classifier.onnx $frames -o classifier.lam
 *
 *     camera frames.nv12 detector.lam classifier.lam
 *     ffmpeg -i in.mp4 -s 1280x720 -pix_fmt nv12 -f rawvideo - | camera - detector.lam
 *     gst-launch-1.0 -q v4l2src ! videoconvert ! video/x-raw,format=NV12,width=1280,height=720 \
 *         ! fdsink | camera --align 4 - detector.lam classifier.lam
 *
 * FFmpeg writes rows without gaps. GStreamer pads each to a multiple of 4 bytes, which is what
 * --align 4 says. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lamina/runtime.h"

/* The columns of a detector's output. */
enum { LEFT, TOP, RIGHT, BOTTOM, SCORE, CLASS, COLUMNS };

/* A model with one input of frames, and the values of its first output. */
typedef struct {
  lamina_model* model;
  lamina_context* context;
  lamina_frame frame;
  const lamina_io* output;
  void* values;
} Network;

/* One frame's memory. A camera's driver would give these addresses and pitches. */
typedef struct {
  uint8_t* bytes;
  size_t size;
  lamina_plane planes[LAMINA_MAX_PLANES];
} Buffer;

static void require(bool condition, const char* problem, ...) {
  if (condition) return;
  va_list arguments;
  va_start(arguments, problem);
  fputs("error: ", stderr);
  vfprintf(stderr, problem, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  exit(1);
}

static void check(lamina_status status) { require(status == LAMINA_OK, "%s", lamina_last_error()); }

static Network open_network(const char* path) {
  Network network = {.frame = {.size = sizeof(lamina_frame)}};
  check(lamina_model_load(path, NULL, &network.model));
  fputs(lamina_model_warnings(network.model), stderr);
  const lamina_status status = lamina_input_frame(network.model, 0, &network.frame);
  require(status == LAMINA_OK, "%s: %s", path, lamina_last_error());
  network.output = lamina_output(network.model, 0);
  require(network.output != NULL && network.output->bytes > 0, "%s has no output", path);
  network.values = malloc((size_t)network.output->bytes);
  require(network.values != NULL, "out of memory");
  check(lamina_context_create(network.model, 0, &network.context));
  check(lamina_bind_output(network.context, 0, network.values, NULL));
  return network;
}

static void close_network(Network* network) {
  lamina_context_free(network->context);
  lamina_model_free(network->model);
  free(network->values);
}

/* Lays the planes out one after the other, with each row padded to a multiple of `alignment`. */
static Buffer make_buffer(const lamina_frame* frame, int64_t alignment) {
  Buffer buffer = {0};
  size_t offsets[LAMINA_MAX_PLANES];
  for (int i = 0; i < frame->plane_count; ++i) {
    buffer.planes[i].pitch = (frame->row_bytes[i] + alignment - 1) / alignment * alignment;
    offsets[i] = buffer.size;
    buffer.size += (size_t)(buffer.planes[i].pitch * frame->rows[i]);
  }
  buffer.bytes = malloc(buffer.size);
  require(buffer.bytes != NULL, "out of memory");
  for (int i = 0; i < frame->plane_count; ++i) buffer.planes[i].data = buffer.bytes + offsets[i];
  return buffer;
}

/* Returns false at the end of the stream. */
static bool read_frame(FILE* stream, const Buffer* buffer, int64_t number) {
  const size_t got = fread(buffer->bytes, 1, buffer->size, stream);
  require(!ferror(stream), "frame %" PRId64 " cannot be read: %s", number, strerror(errno));
  require(got == 0 || got == buffer->size,
          "frame %" PRId64 " ends after %zu of %zu bytes: check the format, the size and --align",
          number, got, buffer->size);
  return got > 0;
}

/* Returns the number of boxes, which are then in the frame's pixels. */
static int64_t detect(const Network* detector) {
  lamina_shape shape;
  check(lamina_run(detector->context));
  check(lamina_output_real_shape(detector->context, 0, &shape));
  check(lamina_map_boxes(detector->context, 0, detector->values, shape.dims[0], COLUMNS));
  return shape.dims[0];
}

/* A classifier that came quantized gives integers, whose order is that of the real scores. */
static float score_at(const Network* classifier, int64_t index) {
  const lamina_dtype dtype = classifier->output->dtype;
  if (dtype == LAMINA_U8) return ((const uint8_t*)classifier->values)[index];
  if (dtype == LAMINA_I8) return ((const int8_t*)classifier->values)[index];
  if (dtype == LAMINA_I16) return ((const int16_t*)classifier->values)[index];
  require(dtype == LAMINA_F32, "the classifier's scores must be float32, int16 or of 8 bits");
  return ((const float*)classifier->values)[index];
}

/* Returns the class with the highest score, or -1 for a box that covers no pixel. */
static int64_t classify(const Network* classifier, const float* box) {
  if (!(box[RIGHT] - box[LEFT] >= 1 && box[BOTTOM] - box[TOP] >= 1)) return -1;
  const int32_t left = (int32_t)box[LEFT], top = (int32_t)box[TOP];
  const lamina_rect crop = {left, top, (int32_t)box[RIGHT] - left, (int32_t)box[BOTTOM] - top};
  check(lamina_set_crop(classifier->context, 0, &crop));
  check(lamina_run(classifier->context));
  const lamina_shape* shape = &classifier->output->shape;
  int64_t count = 1, best = 0;
  for (int axis = 0; axis < shape->rank; ++axis) count *= shape->dims[axis];
  for (int64_t i = 1; i < count; ++i) {
    if (score_at(classifier, i) > score_at(classifier, best)) best = i;
  }
  return best;
}

static void write_box(int64_t frame, const float* box, const Network* classifier) {
  printf("{\"frame\": %" PRId64
         ", \"box\": [%.1f, %.1f, %.1f, %.1f], \"score\": %.3f, \"class\": %.0f",
         frame, box[LEFT], box[TOP], box[RIGHT], box[BOTTOM], box[SCORE], box[CLASS]);
  const int64_t label = classifier->model == NULL ? -1 : classify(classifier, box);
  if (label >= 0) printf(", \"label\": %" PRId64, label);
  puts("}");
}

int main(int argc, char** argv) {
  int64_t alignment = 1;
  if (argc > 2 && strcmp(argv[1], "--align") == 0) {
    char* end = NULL;
    alignment = strtoll(argv[2], &end, 10);
    require(*end == '\0' && alignment >= 1 && alignment <= 4096, "--align takes 1 to 4096 bytes");
    argc -= 2, argv += 2;
  }
  require(argc == 3 || argc == 4,
          "usage: camera [--align BYTES] FRAMES|- DETECTOR.lam [CLASSIFIER.lam]");
  FILE* stream = strcmp(argv[1], "-") == 0 ? stdin : fopen(argv[1], "rb");
  require(stream != NULL, "%s cannot be opened: %s", argv[1], strerror(errno));

  Network detector = open_network(argv[2]), classifier = {0};
  const lamina_frame* frame = &detector.frame;
  require(detector.output->dtype == LAMINA_F32 && detector.output->shape.rank == 2 &&
              detector.output->shape.dims[1] == COLUMNS,
          "%s gives no boxes: compile it with --detector", argv[2]);
  /* The planes are bound once, since each frame is read into the same memory. */
  Buffer buffer = make_buffer(frame, alignment);
  check(lamina_bind_planes(detector.context, 0, buffer.planes, frame->plane_count));
  if (argc == 4) {
    classifier = open_network(argv[3]);
    require(classifier.frame.takes_crops && strcmp(classifier.frame.format, frame->format) == 0 &&
                classifier.frame.width == frame->width && classifier.frame.height == frame->height,
            "%s takes other frames: compile it with --input-format %s --frame-size %" PRId32
            "x%" PRId32,
            argv[3], frame->format, frame->width, frame->height);
    check(lamina_bind_planes(classifier.context, 0, buffer.planes, frame->plane_count));
  }

  for (int64_t number = 0; read_frame(stream, &buffer, number); ++number) {
    const int64_t count = detect(&detector);
    for (int64_t i = 0; i < count; ++i)
      write_box(number, (const float*)detector.values + i * COLUMNS, &classifier);
    require(fflush(stdout) == 0, "the boxes cannot be written: %s", strerror(errno));
  }

  close_network(&classifier);
  close_network(&detector);
  free(buffer.bytes);
  fclose(stream);
  return 0;
}
