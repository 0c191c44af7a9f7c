#include "core/target/cost_model.hpp"

#include <algorithm>

#include "core/planning/transfer.hpp"

namespace lamina::core {
namespace {

// The vector unit's lanes are as wide as the widest activation.
double widest_element(const Dataflow& flow, int pass) {
  int64_t widest = 1;
  for (const Access& access : flow.passes[pass].accesses) {
    const Operand& operand = flow.operands[access.operand];
    if (operand.constant == nullptr && operand.kind != Operand::Kind::kept) {
      widest = std::max(widest, size_of(operand.dtype));
    }
  }
  return static_cast<double>(widest);
}

double result_count(const Pass& pass, const Dims& extent) {
  double count = 1;
  for (int axis = 0; axis < extent.size(); ++axis) {
    if (pass.is_parallel(axis)) count *= static_cast<double>(extent[axis]);
  }
  return count;
}

}  // namespace

double kernel_cycles(const Target& target, const Layer& layer, const Dataflow& flow, int pass,
                     const Dims& extent, bool on_application_core) {
  const ComputeUnit& unit = on_application_core ? *target.application_core : target.unit;
  const lamina_cost cost = layer.cost(flow, pass, extent);
  const double peak = unit.macs_per_cycle[static_cast<int>(layer.node().precision)];
  const double lanes = unit.vector_bytes / std::max(widest_element(flow, pass), unit.lane_bytes);
  const double rows = static_cast<double>(cost.products) * static_cast<double>(cost.rows);
  // A product runs where it is quicker: padded to the matrix unit's shape, or on the vector unit.
  const double on_matrix = rows * static_cast<double>(round_up(cost.depth, unit.matrix_depth)) *
                           static_cast<double>(round_up(cost.columns, unit.matrix_columns)) / peak;
  const double on_vectors = rows * static_cast<double>(cost.depth) *
                            static_cast<double>(cost.columns) / std::min(lanes, peak);
  double cycles = std::min(on_matrix / unit.efficiency, on_vectors / unit.vector_efficiency) +
                  static_cast<double>(cost.operations) / lanes / unit.vector_efficiency +
                  result_count(flow.passes[pass], extent) * unit.result_cycles;
  if (on_application_core) {
    double bytes = 0;
    for (const Access& access : flow.passes[pass].accesses) {
      const Operand& operand = flow.operands[access.operand];
      bytes += static_cast<double>(byte_count(operand.dtype, operand.shape));
    }
    cycles = std::max(cycles * target.unit.clock_mhz / unit.clock_mhz,
                      bytes / target.memories.back().bytes_per_cycle);
  }
  return cycles + unit.tile_cycles;
}

double bus_cycles(const Target::Memory& memory, const lamina_transfer& transfer) {
  // A run of a few bytes still takes a whole cycle.
  const double per_run =
      std::max(static_cast<double>(transfer.count[0]) / memory.bytes_per_cycle, 1.0);
  return per_run * static_cast<double>(descriptor_count(transfer, 1));
}

double core_copy_cycles(const Target& target, int level, const lamina_transfer& transfer) {
  return std::max(static_cast<double>(bytes_of(transfer)) / target.dma.unaligned_bytes_per_cycle,
                  bus_cycles(target.memories[level], transfer));
}

double kernel_transfer_cycles(const Target& target, int level, const lamina_cost& cost) {
  const auto boxes = static_cast<double>(cost.boxes);
  const double setups =
      std::max(static_cast<double>(cost.transfers), boxes / LAMINA_MAX_LIST_ENTRIES);
  return setups * target.dma.setup_cycles +
         std::max(boxes * target.dma.list_entry_cycles, static_cast<double>(cost.transfer_bytes) /
                                                            target.memories[level].bytes_per_cycle);
}

}  // namespace lamina::core
