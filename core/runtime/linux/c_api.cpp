#include <cstdio>

#include "core/artifact/plugin_versions.hpp"
#include "core/base/process.hpp"
#include "core/registry/sized.hpp"
#include "core/runtime/linux/tuned_layers.hpp"
#include "core/runtime/model.hpp"

using lamina::core::check;

struct lamina_model {
  std::shared_ptr<const lamina::core::Model> model;
  std::string warnings;
};
struct lamina_context {
  lamina::core::Context context;
};

namespace {

// The buffer has a fixed size, so that running out of memory can be reported too.
thread_local char last_error[4096];

template <class Body>
lamina_status guarded(const Body& body) noexcept {
  const auto remember = [](const char* text) {
    std::snprintf(last_error, sizeof last_error, "%s", text);
  };
  const lamina::core::DefaultFloatMode float_mode;
  try {
    body();
    return LAMINA_OK;
  } catch (const std::bad_alloc&) {
    remember("out of memory");
  } catch (const std::exception& fault) {
    remember(fault.what());
  }
  return LAMINA_FAILED;
}

template <class T>
T& given(T* pointer, const char* name) {
  check(pointer != nullptr, "`{}` is NULL", name);
  return *pointer;
}

lamina_model* load(lamina::core::Artifact artifact, const std::string& name,
                   const lamina_load_options* described) {
  using namespace lamina::core;
  const lamina_load_options options = read_sized(described);
  PluginSearch search{.builtin = !options.no_builtin_plugins};
  for (int i = 0; options.plugin_paths != nullptr && i < options.plugin_path_count; ++i) {
    search.paths.emplace_back(&given(options.plugin_paths[i], "plugin_paths[i]"));
  }
  for (auto* entry = options.static_plugins; entry != nullptr && *entry != nullptr; ++entry)
    search.linked.push_back((*entry)());
  const Registry registry(search);
  try {
    auto model = std::make_shared<const Model>(std::move(artifact), registry);
    std::string warnings;
    for (const std::string& warning : registry.warnings()) warnings += warning + "\n";
    for (const std::string& warning : changed_plugins(model->artifact(), registry)) {
      warnings += name + ": " + warning + "\n";
    }
    return new lamina_model{std::move(model), std::move(warnings)};
  } catch (const Error& fault) {
    // A plugin that was skipped is often why a layer is missing.
    std::string message = name + ": " + fault.what();
    for (const std::string& warning : registry.warnings()) message += "\n  " + warning;
    throw Error(message);
  }
}

const lamina_io* io_at(const std::vector<lamina_io>& ios, int32_t index) {
  return index >= 0 && index < std::ssize(ios) ? &ios[index] : nullptr;
}

}  // namespace

const char* lamina_last_error() { return last_error; }
const char* lamina_version() { return LAMINA_VERSION; }

lamina_status lamina_model_load(const char* path, const lamina_load_options* options,
                                lamina_model** model) {
  return guarded([&] {
    given(model, "model") = nullptr;
    const std::string name = &given(path, "path");
    *model = load(lamina::core::load_artifact(name), name, options);
  });
}

lamina_status lamina_model_load_memory(const void* bytes, size_t byte_count,
                                       const lamina_load_options* options, lamina_model** model) {
  return guarded([&] {
    given(model, "model") = nullptr;
    given(static_cast<const char*>(bytes), "bytes");
    const auto copy = lamina::core::Blob::copy_of(bytes, static_cast<int64_t>(byte_count));
    const std::string name = "the artifact in memory";
    *model = load(lamina::core::deserialize(copy, name), name, options);
  });
}

void lamina_model_free(lamina_model* model) { delete model; }

const char* lamina_model_warnings(const lamina_model* model) {
  return model == nullptr ? "" : model->warnings.c_str();
}

int32_t lamina_input_count(const lamina_model* model) {
  return model == nullptr ? 0 : static_cast<int32_t>(model->model->inputs().size());
}
int32_t lamina_output_count(const lamina_model* model) {
  return model == nullptr ? 0 : static_cast<int32_t>(model->model->outputs().size());
}
const lamina_io* lamina_input(const lamina_model* model, int32_t index) {
  return model == nullptr ? nullptr : io_at(model->model->inputs(), index);
}
const lamina_io* lamina_output(const lamina_model* model, int32_t index) {
  return model == nullptr ? nullptr : io_at(model->model->outputs(), index);
}

lamina_status lamina_context_create(const lamina_model* model, int32_t threads,
                                    lamina_context** context) {
  return guarded([&] {
    given(context, "context") = nullptr;
    *context = new lamina_context{{given(model, "model").model, threads}};
  });
}

const char* lamina_model_target(const lamina_model* model) {
  return model == nullptr ? "" : model->model->artifact().target_name.c_str();
}

lamina_status lamina_context_create_on_port(const lamina_model* model, const lamina_port* port,
                                            lamina_context** context) {
  return guarded([&] {
    given(context, "context") = nullptr;
    *context = new lamina_context{{given(model, "model").model, lamina::core::read_sized(port),
                                   lamina::core::tune_for_stored_plan}};
  });
}

void lamina_context_free(lamina_context* context) { delete context; }

lamina_status lamina_bind_input(lamina_context* context, int32_t index, const void* data,
                                const int64_t* strides) {
  return guarded([&] { given(context, "context").context.bind_input(index, data, strides); });
}
lamina_status lamina_bind_output(lamina_context* context, int32_t index, void* data,
                                 const int64_t* strides) {
  return guarded([&] { given(context, "context").context.bind_output(index, data, strides); });
}
lamina_status lamina_bind_raw_output(lamina_context* context, int32_t index, void* data,
                                     const int64_t* strides) {
  return guarded([&] { given(context, "context").context.bind_raw_output(index, data, strides); });
}

lamina_status lamina_run(lamina_context* context) {
  return guarded([&] { given(context, "context").context.run(); });
}

lamina_status lamina_reset(lamina_context* context) {
  return guarded([&] {
    const lamina::core::Context& own = given(context, "context").context;
    reset_state(own.model().artifact().graph, own.state());
  });
}

int64_t lamina_state_bytes(const lamina_model* model) {
  return model == nullptr ? 0 : state_bytes(model->model->artifact().graph);
}

lamina_status lamina_save_state(const lamina_context* context, void* bytes, size_t byte_count) {
  return guarded([&] {
    check(bytes != nullptr || byte_count == 0, "`bytes` is NULL");
    save_state(given(context, "context").context.state(),
               {static_cast<std::byte*>(bytes), byte_count});
  });
}

lamina_status lamina_restore_state(lamina_context* context, const void* bytes, size_t byte_count) {
  return guarded([&] {
    check(bytes != nullptr || byte_count == 0, "`bytes` is NULL");
    restore_state(given(context, "context").context.state(),
                  {static_cast<const std::byte*>(bytes), byte_count});
  });
}

lamina_status lamina_output_real_shape(const lamina_context* context, int32_t index,
                                       lamina_shape* shape) {
  return guarded(
      [&] { given(shape, "shape") = given(context, "context").context.real_shape(index).abi(); });
}

lamina_status lamina_input_frame(const lamina_model* model, int32_t index, lamina_frame* frame) {
  return guarded([&] {
    const uint32_t size = given(frame, "frame").size;
    check(size >= sizeof(lamina_frame), "`frame->size` must be set to sizeof(lamina_frame)");
    *frame = given(model, "model").model->frame(index);
  });
}

lamina_status lamina_bind_planes(lamina_context* context, int32_t index, const lamina_plane* planes,
                                 int32_t plane_count) {
  return guarded([&] {
    const auto count = static_cast<size_t>(std::max(plane_count, 0));
    given(context, "context").context.bind_planes(index, {&given(planes, "planes"), count});
  });
}

lamina_status lamina_set_crop(lamina_context* context, int32_t index, const lamina_rect* crop) {
  return guarded([&] {
    std::optional<lamina::core::Rect> part;
    if (crop != nullptr) part = {crop->left, crop->top, crop->width, crop->height};
    given(context, "context").context.set_crop(index, part);
  });
}

lamina_status lamina_map_boxes(const lamina_context* context, int32_t index, float* rows,
                               int64_t count, int64_t row_length) {
  return guarded([&] {
    check(count >= 0 && row_length >= 4, "there cannot be {} boxes of {} floats each", count,
          row_length);
    const lamina::core::ImageFit fit = given(context, "context").context.fit(index);
    for (int64_t row = 0; row < count; ++row) fit.map_box(&given(rows, "rows") + row * row_length);
  });
}
