// The bindings that load, save and run a model.
#include <nlohmann/json.hpp>

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>

#include "core/artifact/plugin_versions.hpp"
#include "core/frontends/python/native/bindings.hpp"
#include "core/runtime/linux/context_pool.hpp"
#include "core/tools/measure/inspect.hpp"
#include "core/tools/measure/runner.hpp"
#include "core/tools/measure/trace.hpp"

namespace lamina::python {
namespace {

using namespace core;

// By input: left, top, width and height.
using Crops = std::map<int, std::array<int64_t, 4>>;
// By input: the planes that take the place of its array, each as rows of bytes.
using PlaneLists = std::map<int, std::vector<InputArray>>;

std::optional<Rect> crop_of(const Crops& crops, int input) {
  const auto found = crops.find(input);
  if (found == crops.end()) return {};
  const auto [left, top, width, height] = found->second;
  return Rect{left, top, width, height};
}

void bind_planes(Context& context, int index, const std::vector<InputArray>& arrays) {
  std::vector<lamina_plane> planes;
  for (const InputArray& rows : arrays) {
    // NumPy may give a single row any stride.
    const int64_t pitch = rows.shape(0) > 1 ? rows.stride(0) : static_cast<int64_t>(rows.shape(1));
    planes.push_back({rows.data(), pitch * static_cast<int64_t>(rows.itemsize())});
  }
  context.bind_planes(index, planes);
}

void bind_input(Context& context, int index, const InputArray& array) {
  int64_t strides[max_rank];
  for (size_t axis = 0; axis < array.ndim(); ++axis) {
    strides[axis] = array.stride(axis) * static_cast<int64_t>(array.itemsize());
  }
  context.bind_input(index, array.data(), strides);
}

// A model's state belongs to its Python object, in its saved form, so that it is the same for every
// executor and for every context of the pool.
std::span<std::byte> bytes_of(const OutputArray& state) {
  return {static_cast<std::byte*>(state.data()), state.nbytes()};
}

// Returns the outputs' real shapes, or nothing if each output fills its array.
std::vector<std::vector<int64_t>> run(ContextPool& pool, const std::vector<InputArray>& inputs,
                                      const std::vector<OutputArray>& outputs, bool raw,
                                      const PlaneLists& planes, const Crops& crops,
                                      const std::optional<OutputArray>& state) {
  const InCore in_core;
  const ContextPool::Lease context = pool.take();
  const std::vector<lamina_io>& described = pool.model().outputs();
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (planes.contains(i)) {
      bind_planes(*context, i, planes.at(i));
    } else {
      bind_input(*context, i, inputs[i]);
    }
    // The context may still have the crop of an earlier run.
    if (crops.contains(i) || pool.graph().inputs[i].preprocessing.scales_frames())
      context->set_crop(i, crop_of(crops, i));
  }
  for (int i = 0; i < std::ssize(outputs); ++i) {
    const bool has_integers = described[i].raw_dtype != LAMINA_DTYPE_UNKNOWN;
    if (has_integers) context->bind_raw_output(i, nullptr);
    context->bind_output(i, nullptr);
    if (raw && has_integers) {
      context->bind_raw_output(i, outputs[i].data());
    } else {
      context->bind_output(i, outputs[i].data());
    }
  }
  if (state) restore_state(context->state(), bytes_of(*state));
  context->run();
  if (state) save_state(context->state(), bytes_of(*state));

  bool is_cut = false;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    is_cut |= context->real_shape(i) != Dims(described[i].shape);
  }
  std::vector<std::vector<int64_t>> shapes;
  for (int i = 0; is_cut && i < std::ssize(outputs); ++i) {
    const Dims shape = context->real_shape(i);
    shapes.emplace_back(shape.begin(), shape.end());
  }
  return shapes;
}

// Runs the model on the reference executor or the simulator. Their kernels may read past the end of
// an input, so the inputs are copied into the core's own padded buffers.
std::vector<Array> run_on(const ContextPool& pool, const std::string& executor,
                          const std::vector<InputArray>& inputs, bool raw, const Crops& crops,
                          const std::optional<OutputArray>& state, std::vector<Array>* trace) {
  const InCore in_core;
  std::vector<Array> copies;
  for (const InputArray& input : inputs) {
    Array& copy = copies.emplace_back(view_of(input));
    copy.data = Blob::copy_of(copy.data.data(), copy.data.size());
  }
  const Model& model = pool.model();
  Artifact artifact = model.artifact();
  for (const auto& crop : crops)
    artifact = model.cropped(crop.first, *crop_of(crops, crop.first), std::move(artifact));
  Runner runner(std::move(artifact), model.registry(), executor_named(executor), pool.threads());
  if (state) restore_state(runner.state(), bytes_of(*state));
  std::vector<Array> outputs = runner.run(copies, raw, trace);
  if (state) save_state(runner.state(), bytes_of(*state));
  return outputs;
}

nb::list run_elsewhere(const ContextPool& pool, const std::string& executor,
                       const std::vector<InputArray>& inputs, bool raw, const Crops& crops,
                       const std::optional<OutputArray>& state) {
  nb::list outputs;
  for (const Array& output : run_on(pool, executor, inputs, raw, crops, state, nullptr)) {
    outputs.append(to_python(output));
  }
  return outputs;
}

nb::dict trace(const ContextPool& pool, const std::string& executor,
               const std::vector<InputArray>& inputs, bool raw, const Crops& crops,
               const std::optional<OutputArray>& state) {
  std::vector<Array> stored;
  run_on(pool, executor, inputs, raw, crops, state, &stored);
  const DefaultFloatMode float_mode;
  nb::dict tensors;
  for (const Node& node : pool.graph().nodes) {
    for (const TensorId id : node.outputs) {
      if (id == no_tensor) continue;
      const Tensor& tensor = pool.graph()[id];
      tensors[nb::cast(tensor.name)] =
          to_python(raw ? stored[id] : real_values(tensor, stored[id]));
    }
  }
  return tensors;
}

// Returns the arguments of lamina.Frame, or None for an input that takes no frames.
nb::object frame_of(const ContextPool& pool, int input) {
  const Input& own = pool.graph().inputs.at(input);
  if (frame_planes(own.preprocessing.format, pool.graph()[own.tensor].shape).count == 0)
    return nb::none();
  const lamina_frame frame = pool.model().frame(input);
  nb::list planes;
  for (int i = 0; i < frame.plane_count; ++i)
    planes.append(nb::make_tuple(frame.rows[i], frame.row_bytes[i]));
  return nb::make_tuple(frame.format, frame.width, frame.height, frame.takes_crops,
                        nb::tuple(planes));
}

// An image size of 0 stands for the frame.
void map_boxes(const ContextPool& pool, int input,
               const nb::ndarray<float, nb::ndim<2>, nb::c_contig, nb::device::cpu>& rows,
               const Crops& crops, int64_t image_width, int64_t image_height) {
  const InCore in_core;
  const std::vector<ImageFit> fits =
      crops.contains(input)
          ? std::vector{pool.model().fit(input, crop_of(crops, input))}
          : fits_of_image(input_specs(pool.graph()).at(input), image_height, image_width);
  for (size_t row = 0; row < rows.shape(0); ++row) {
    for (const ImageFit& fit : fits) fit.map_box(&rows(row, 0));
  }
}

ContextPool* load_file(const std::string& path, const Registry& registry, int threads) {
  return new ContextPool(load_artifact(path), registry, threads);
}

ContextPool* load_bytes(const nb::bytes& bytes, const Registry& registry, int threads) {
  const Blob given = view_of(bytes);
  const InCore in_core;
  return new ContextPool(deserialize(Blob::copy_of(given.data(), given.size()), "the artifact"),
                         registry, threads);
}

}  // namespace

void bind_model(nb::module_& module) {
  const auto unlocked = nb::call_guard<InCore>();
  module.def("load_file", load_file, unlocked).def("load_bytes", load_bytes);
  nb::class_<ContextPool>(module, "Model")
      .def_prop_ro("warnings",
                   [](const ContextPool& pool) {
                     return changed_plugins(pool.model().artifact(), pool.model().registry());
                   })
      .def("run", run, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("run_on", run_elsewhere, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("trace", trace, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("initial_state",
           [](const ContextPool& pool) {
             std::vector<std::byte> saved(state_bytes(pool.graph()));
             save_state(initial_state(pool.graph()), saved);
             return nb::bytes(saved.data(), saved.size());
           })
      .def("frame", frame_of)
      .def("map_boxes", map_boxes)
      .def("inspect",
           [](const ContextPool& pool) {
             const Model& model = pool.model();
             return to_python(
                 without_gil([&] { return to_json(inspect(model.artifact(), model.registry())); }));
           })
      .def(
          "save",
          [](const ContextPool& pool, const std::string& path) {
            save_artifact(pool.model().artifact(), path);
          },
          unlocked)
      .def("to_bytes", [](const ContextPool& pool) {
        const std::string bytes = without_gil([&] { return serialize(pool.model().artifact()); });
        return nb::bytes(bytes.data(), bytes.size());
      });
}

}  // namespace lamina::python
