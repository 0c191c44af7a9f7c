// The functions of lamina/firmware.h, and those of lamina/runtime.h that firmware has.
#include <cstdio>

#include "core/base/attempt.hpp"
#include "core/registry/sized.hpp"
#include "core/runtime/firmware/bare_metal/placed_model.hpp"

using namespace lamina::core;

namespace {

const char* last_error = "";

// A model has just one context, so both handles stand for one object.
PlacedModel& placed(const void* handle) {
  return *static_cast<PlacedModel*>(const_cast<void*>(handle));
}

[[gnu::noinline]] lamina_status guarded(void (*call)(const void*), const void* body) {
  const DefaultFloatMode float_mode;
  const char* failure = failure_of(call, body);
  current_heap = idle_heap = nullptr;
  if (failure == nullptr) return LAMINA_OK;
  last_error = failure;
  return failure == out_of_memory ? LAMINA_OUT_OF_MEMORY : LAMINA_FAILED;
}

template <class Body>
lamina_status guarded(const Body& body) {
  return guarded([](const void* erased) { (*static_cast<const Body*>(erased))(); }, &body);
}

lamina_status refuse(const char* reason) {
  last_error = reason;
  return LAMINA_FAILED;
}

template <class Body>
lamina_status with_context(const lamina_context* context, const Body& body) {
  if (context == nullptr) return refuse("`context` is NULL");
  return guarded([&] { allocating_in(placed(context).work(), body); });
}

lamina_status bind(lamina_context* context, Storage::Kind kind, int32_t index, const void* data,
                   const int64_t* strides) {
  return with_context(context, [&] { placed(context).bind(kind, index, data, strides); });
}

}  // namespace

lamina_status lamina_firmware_load(const lamina_firmware_options* given, lamina_firmware* loaded) {
  if (given == nullptr || loaded == nullptr) return refuse("`options` or `loaded` is NULL");
  *loaded = {};
  lamina_firmware_options options = read_sized(given);
  if (options.artifact.data == nullptr) return refuse("`artifact.data` is NULL");
  if (options.memory == nullptr) options.memory_bytes = 0;
  if (reinterpret_cast<uintptr_t>(options.memory) % alignment != 0)
    return refuse("`memory` must be aligned to 64 bytes");
  const lamina_status status = guarded([&] {
    PlacedModel* model = PlacedModel::load(options, *loaded);
    loaded->model = reinterpret_cast<const lamina_model*>(model);
    loaded->context = reinterpret_cast<lamina_context*>(model);
  });
  if (status != LAMINA_OUT_OF_MEMORY) return status;

  if (!loaded->is_exact) {
    loaded->needed_bytes =
        std::max({loaded->needed_bytes, 2 * options.memory_bytes, size_t{32} << 10});
  }
  constexpr size_t longest_message = 128;
  last_error = "the block is too small: see `needed_bytes`";
  if (options.memory_bytes >= longest_message) {
    auto* text = static_cast<char*>(options.memory);
    std::snprintf(
        text, longest_message,
        loaded->is_exact
            ? "the block has %zu bytes, but the model needs %zu"
            : "the block has %zu bytes, too few even to find what the model needs: try %zu",
        options.memory_bytes, loaded->needed_bytes);
    last_error = text;
  }
  return status;
}

const char* lamina_last_error() { return last_error; }

const char* lamina_model_target(const lamina_model* model) {
  return model == nullptr ? "" : placed(model).stored().target_name();
}

int32_t lamina_input_count(const lamina_model* model) {
  return model == nullptr ? 0 : placed(model).input_count();
}
int32_t lamina_output_count(const lamina_model* model) {
  return model == nullptr ? 0 : placed(model).output_count();
}
const lamina_io* lamina_input(const lamina_model* model, int32_t index) {
  return index >= 0 && index < lamina_input_count(model) ? &placed(model).input(index) : nullptr;
}
const lamina_io* lamina_output(const lamina_model* model, int32_t index) {
  return index >= 0 && index < lamina_output_count(model) ? &placed(model).output(index) : nullptr;
}

lamina_status lamina_bind_input(lamina_context* context, int32_t index, const void* data,
                                const int64_t* strides) {
  return bind(context, Storage::Kind::input, index, data, strides);
}
lamina_status lamina_bind_output(lamina_context* context, int32_t index, void* data,
                                 const int64_t* strides) {
  return bind(context, Storage::Kind::output, index, data, strides);
}
lamina_status lamina_bind_raw_output(lamina_context* context, int32_t index, void* data,
                                     const int64_t* strides) {
  return bind(context, Storage::Kind::raw_output, index, data, strides);
}

lamina_status lamina_run(lamina_context* context) {
  return with_context(context, [&] { placed(context).run(); });
}

lamina_status lamina_reset(lamina_context* context) {
  return with_context(context, [&] { placed(context).reset_state(); });
}
int64_t lamina_state_bytes(const lamina_model* model) {
  return model == nullptr ? 0 : placed(model).state_bytes();
}
lamina_status lamina_save_state(const lamina_context* context, void* bytes, size_t byte_count) {
  if (bytes == nullptr && byte_count > 0) return refuse("`bytes` is NULL");
  const std::span to(static_cast<std::byte*>(bytes), byte_count);
  return with_context(context, [&] { placed(context).save_state(to); });
}
lamina_status lamina_restore_state(lamina_context* context, const void* bytes, size_t byte_count) {
  if (bytes == nullptr && byte_count > 0) return refuse("`bytes` is NULL");
  const std::span from(static_cast<const std::byte*>(bytes), byte_count);
  return with_context(context, [&] { placed(context).restore_state(from); });
}

lamina_status lamina_output_real_shape(const lamina_context* context, int32_t index,
                                       lamina_shape* shape) {
  if (shape == nullptr) return refuse("`shape` is NULL");
  return with_context(context, [&] { *shape = placed(context).real_shape(index).abi(); });
}
