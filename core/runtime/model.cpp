#include "core/runtime/model.hpp"

#include "core/base/address_space.hpp"
#include "core/planning/verify_plan.hpp"
#include "core/registry/isa.hpp"

namespace lamina::core {
namespace {

template <class Io>
std::vector<lamina_io> describe(const std::vector<Io>& ios, const std::vector<TensorId>& raw,
                                const Graph& graph) {
  std::vector<lamina_io> all;
  for (size_t i = 0; i < ios.size(); ++i) {
    const Tensor& tensor = graph[ios[i].tensor];
    lamina_io io{sizeof io, ios[i].name.c_str(), static_cast<lamina_dtype>(tensor.dtype),
                 tensor.shape.abi()};
    const Dims strides = dense_strides(tensor.shape);
    for (int axis = 0; axis < strides.size(); ++axis)
      io.strides[axis] = strides[axis] * size_of(tensor.dtype);
    io.bytes = tensor.bytes();
    if (raw[i] != no_tensor) {
      io.raw_dtype = static_cast<lamina_dtype>(graph[raw[i]].dtype);
      io.scale = graph[raw[i]].quantization.scale();
      io.zero_point = graph[raw[i]].quantization.zero_point();
    }
    all.push_back(io);
  }
  return all;
}

// An application would otherwise narrow the size of such an input or output when it allocates it.
Artifact addressable(Artifact artifact) {
  for (const Tensor& tensor : artifact.graph.tensors) {
    check_addressable(tensor.shape.product() * size_of(tensor.dtype), "tensor {}, {} {},",
                      in_quotes(tensor.name), tensor.dtype, tensor.shape);
  }
  return artifact;
}

}  // namespace

std::vector<lamina_io> describe_inputs(const Artifact& artifact) {
  return describe(artifact.graph.inputs, artifact.program.raw_inputs, artifact.graph);
}

std::vector<lamina_io> describe_outputs(const Artifact& artifact) {
  return describe(artifact.graph.outputs, artifact.program.raw_outputs, artifact.graph);
}

void check_target(std::string_view planned, const lamina_port& port) {
  if (port.target == nullptr || planned == port.target) return;
  fail(
      "the artifact was planned for the target {}, but this port is for {}: compile the model "
      "with that target",
      in_quotes(planned), in_quotes(port.target));
}

Model::Model(Artifact artifact, const Registry& registry, Kernels kernels)
    : artifact_(addressable(std::move(artifact))),
      registry_(registry),
      kernels_(kernels),
      isa_(kernels == Kernels::tuned ? host_isa() : Isa::scalar),
      program_(std::make_unique<BoundProgram>(
          artifact_, registry_, kernels == Kernels::tuned ? std::optional(isa_) : std::nullopt)),
      inputs_(describe_inputs(artifact_)),
      outputs_(describe_outputs(artifact_)) {
  verify_groups(*program_, artifact_.program.plan);
  // Tuned kernels run only the host's own plan, so the stored tiles do not matter to them.
  if (kernels == Kernels::portable) verify_tiles(*program_, artifact_.program.plan);
}

Model::~Model() = default;

}  // namespace lamina::core
