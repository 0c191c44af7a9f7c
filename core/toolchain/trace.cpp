#include "core/toolchain/trace.hpp"

#include <cctype>

#include "core/graph/files.hpp"
#include "core/toolchain/data/npy.hpp"
#include "core/toolchain/data/paths.hpp"
#include "core/toolchain/data/tensors.hpp"
#include "core/toolchain/json.hpp"

namespace lamina::core {
namespace {

constexpr size_t longest_name = 160;

// The number keeps files apart, so the name may lose whatever a file system or a shell minds.
std::string file_name(size_t number, size_t total, const Node& node) {
  std::string name = node.name;
  for (const std::string& fused : node.fused) name += "+" + fused;
  name.resize(std::min(name.size(), longest_name));
  for (char& c : name) {
    const bool is_plain = std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '+' ||
                          c == '-' || (c == '.' && &c != name.data() && *(&c - 1) != '.');
    if (!is_plain) c = '_';
  }
  const std::string digits = text(number);
  const size_t width = std::max<size_t>(text(total).size(), 3);
  return std::string(width - digits.size(), '0') + digits + "_" + name + ".npy";
}

}  // namespace

Array real_values(const Tensor& tensor, const Array& stored) {
  return dequantized(dequantized(stored, tensor.quantization), tensor.equalisation);
}

void write_trace(const std::string& folder, const Graph& graph, const std::vector<Array>& trace,
                 bool raw) {
  make_folder(folder);
  Json::List index;
  for (const Node& node : graph.nodes) {
    for (const TensorId id : node.outputs) {
      if (id == no_tensor) continue;
      const Tensor& tensor = graph[id];
      const std::string file = file_name(index.size(), graph.tensors.size(), node);
      save_npy(raw ? trace[id] : real_values(tensor, trace[id]), folder + "/" + file);
      Json::Object entry{{"file", file},          {"layer", node.name},
                         {"op", node.op()},       {"fused", node.fused},
                         {"tensor", tensor.name}, {"dtype", name_of(tensor.dtype)}};
      if (tensor.quantization.scales.size() == 1) {
        entry.emplace_back("scale", tensor.quantization.scale());
        entry.emplace_back("zero_point", tensor.quantization.zero_point());
      }
      if (tensor.equalisation) {
        const auto widened = [](float scale) { return double{scale}; };
        entry.emplace_back("equalisation", Json::list(tensor.equalisation.scales, widened));
        entry.emplace_back("equalisation_axis", tensor.equalisation.axis);
      }
      index.emplace_back(std::move(entry));
    }
  }
  write_file(folder + "/index.json",
             Json(Json::Object{{"raw", raw}, {"tensors", index}}).dump() + "\n");
}

}  // namespace lamina::core
