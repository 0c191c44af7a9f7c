#include "core/registry/hook_call.hpp"

namespace lamina::core {
namespace {

using Kind = Operand::Kind;

// Keeps index * stride and size * dilation inside int64.
constexpr int64_t largest_window_number = int64_t{1} << 30;

struct DataflowAnswers {
  std::vector<lamina_pass> passes;
  std::vector<lamina_access> accesses;
};

int find_operand(const Dataflow& flow, Kind kind, int index) {
  for (int i = 0; i < std::ssize(flow.operands); ++i) {
    if (flow.operands[i].kind == kind && flow.operands[i].index == index) return i;
  }
  return -1;
}

std::string describe(const Operand& operand) {
  const char* kind = operand.kind == Kind::input    ? "input "
                     : operand.kind == Kind::output ? "output "
                                                    : "kept buffer ";
  return fmt::format("{}{}", kind, operand.index);
}

Dataflow list_operands(const AbiNode& abi, const std::vector<lamina_kept_buffer>& kept) {
  const Node& node = abi.node();
  Dataflow flow{.input_count = abi.abi().input_count,
                .output_count = abi.abi().output_count,
                .kept_count = static_cast<int>(kept.size())};
  // Most layers have at most one input with scales per channel, or a residual, beside these.
  flow.operands.reserve(flow.input_count + flow.output_count + flow.kept_count + 2);
  const auto add = [&](Kind kind, int index, TensorId id, const Tensor* tensor) {
    if (tensor == nullptr) return;
    if (!tensor->is_known()) fail("the shape of {} is not known", in_quotes(tensor->name));
    const lamina_quantization q =
        kind == Kind::output ? abi.abi().outputs[index]->quantization : quantization_of(*tensor);
    flow.operands.push_back(
        {kind, index, id, tensor->dtype, tensor->shape, q, tensor->data.data()});
    if (kind != Kind::input || q.count <= 1) return;
    const auto add_parameter = [&](Kind parameter, DType dtype, const void* values) {
      flow.operands.push_back(
          {parameter, index, id, dtype, {q.count}, {}, static_cast<const std::byte*>(values)});
    };
    add_parameter(Kind::scales, DType::f32, q.scales);
    if (q.zero_points != nullptr) add_parameter(Kind::zero_points, DType::i32, q.zero_points);
  };
  for (int i = 0; i < flow.input_count; ++i) add(Kind::input, i, node.inputs[i], abi.input(i));
  for (int i = 0; i < flow.output_count; ++i) add(Kind::output, i, node.outputs[i], abi.output(i));
  for (int i = 0; i < flow.kept_count; ++i) {
    flow.operands.push_back({Kind::kept, i, no_tensor, DType{kept[i].dtype}, kept[i].shape});
  }
  if (node.epilogue) {
    add(Kind::table, 0, node.epilogue->table, abi.table());
    add(Kind::residual, 0, node.epilogue->residual, abi.residual());
  }
  return flow;
}

Pass checked_pass(const lamina_pass& abi, bool has_custom_merge) {
  check(abi.rank >= 0 && abi.rank <= max_rank, "a pass has rank {}", abi.rank);
  Pass pass{Dims::of(abi.extent, abi.rank), {},       {}, DType{abi.accumulator_dtype},
            abi.accumulator_count,          abi.merge};
  for (int axis = 0; axis < abi.rank; ++axis) {
    check(abi.extent[axis] >= 0 && abi.extent[axis] <= max_tensor_bytes, "a pass has the extent {}",
          pass.extent);
    check(abi.kind[axis] >= LAMINA_AXIS_PARALLEL && abi.kind[axis] <= LAMINA_AXIS_SEQUENTIAL,
          "axis {} of a pass has the unknown kind {}", axis, abi.kind[axis]);
    check(abi.granule[axis] >= 0, "axis {} of a pass has the granule {}", axis, abi.granule[axis]);
    pass.kind[axis] = abi.kind[axis];
    pass.granule.push_back(
        std::clamp<int64_t>(abi.granule[axis], 1, std::max<int64_t>(abi.extent[axis], 1)));
  }
  check(abi.accumulator_count >= 0 && abi.accumulator_count <= max_tensor_bytes &&
            (abi.accumulator_count == 0 || size_of(pass.accumulator_dtype) > 0),
        "a pass has {} accumulators of type {}", abi.accumulator_count, pass.accumulator_dtype);
  check(abi.merge >= LAMINA_MERGE_NEVER && abi.merge <= LAMINA_MERGE_CUSTOM,
        "a pass has the unknown merge {}", abi.merge);
  check(abi.merge != LAMINA_MERGE_CUSTOM || has_custom_merge,
        "a pass merges its own way, but the layer has no `merge`");
  check(abi.merge != LAMINA_MERGE_ADD ||
            (pass.accumulator_dtype != DType::f32 && pass.accumulator_dtype != DType::f64),
        "sums of floats depend on their order, so they cannot merge by addition");
  return pass;
}

void check_map(const lamina_axis_map& map, int axis, const Operand& operand, const Pass& pass,
               bool has_range) {
  if (map.kind == LAMINA_MAP_WHOLE) return;
  const auto where = [&] { return fmt::format("axis {} of {}", axis, describe(operand)); };
  if (map.kind < LAMINA_MAP_WHOLE || map.kind > LAMINA_MAP_CALLBACK) {
    fail("{} has the unknown map {}", where(), map.kind);
  }
  if (map.axis < 0 || map.axis >= pass.extent.size()) {
    fail("{} follows axis {} of a pass that has {}", where(), map.axis, pass.extent.size());
  }
  if (map.kind == LAMINA_MAP_SAME && operand.shape[axis] != pass.extent[map.axis]) {
    fail("{} has the extent {}, but is declared the same as axis {} of the pass, which has {}",
         where(), operand.shape[axis], map.axis, pass.extent[map.axis]);
  }
  if (map.kind == LAMINA_MAP_CALLBACK && !has_range) {
    fail("{} is mapped by a callback, but the layer has no `range`", where());
  }
  if (map.kind != LAMINA_MAP_WINDOW) return;
  int64_t span = 0;
  const auto is_sane = [](int64_t number) { return number > 0 && number <= max_tensor_bytes; };
  if (!is_sane(map.size) || !is_sane(map.dilation) || !is_sane(map.repeat) || map.stride < 0 ||
      map.pad < -max_tensor_bytes || map.pad > max_tensor_bytes ||
      __builtin_mul_overflow(map.size, map.dilation, &span) || span >> 31 > largest_window_number ||
      __builtin_mul_overflow(map.stride, pass.extent[map.axis], &span) ||
      span >> 31 > largest_window_number) {
    fail("{} has a window of size {}, stride {}, dilation {}, pad {} and repeat {}", where(),
         map.size, map.stride, map.dilation, map.pad, map.repeat);
  }
}

void add_access(Dataflow& flow, const lamina_access& abi, bool has_range) {
  check(abi.pass >= 0 && abi.pass < std::ssize(flow.passes), "an access names pass {}", abi.pass);
  check(abi.operand >= LAMINA_OPERAND_INPUT && abi.operand <= LAMINA_OPERAND_KEPT,
        "an access names the unknown kind of operand {}", abi.operand);
  const Kind kind = static_cast<Kind>(abi.operand);
  Access access{find_operand(flow, kind, abi.index), abi.mode};
  check(access.operand >= 0 || kind != Kind::kept,
        "it uses kept buffer {}, which the scratch hook did not ask for", abi.index);
  if (access.operand < 0) return;
  const Operand& operand = flow.operands[access.operand];
  Pass& pass = flow.passes[abi.pass];
  const bool is_read = abi.mode == LAMINA_ACCESS_READ || abi.mode == LAMINA_ACCESS_FETCH;
  const bool allowed = access.writes() ? kind != Kind::input : is_read && kind != Kind::output;
  if (!allowed) fail("{} cannot be accessed in mode {}", describe(operand), abi.mode);
  if (abi.rank != 0 && abi.rank != operand.shape.size()) {
    fail("it maps {} axes of {}, which is {}", abi.rank, describe(operand), operand.shape);
  }
  for (const Access& other : pass.accesses) {
    if (other.operand == access.operand) fail("a pass declares {} twice", describe(operand));
  }
  for (int axis = 0; axis < abi.rank && abi.mode != LAMINA_ACCESS_FETCH; ++axis) {
    access.axes[axis] = abi.axes[axis];
    check_map(access.axes[axis], axis, operand, pass, has_range);
  }
  pass.accesses.push_back(access);
}

void check_writes(const Dataflow& flow) {
  std::vector<int> writers(flow.operands.size());
  for (const Pass& pass : flow.passes) {
    for (const Access& access : pass.accesses) {
      const Operand& operand = flow.operands[access.operand];
      if (!access.writes()) {
        if (operand.kind == Kind::kept && writers[access.operand] == 0) {
          fail("{} is read before a pass has written it", describe(operand));
        }
        continue;
      }
      if (writers[access.operand]++ > 0 && access.mode == LAMINA_ACCESS_WRITE) {
        fail("{} is written after another pass has written it or stored to it", describe(operand));
      }
      for (int axis = 0; axis < pass.extent.size(); ++axis) {
        if (pass.is_parallel(axis) && pass.extent[axis] > pass.granule[axis] &&
            !access.follows(axis)) {
          fail(
              "no axis of {} follows the parallel axis {}, so tiles would overwrite each other: "
              "make it a reduction or sequential",
              describe(operand), axis);
        }
      }
    }
  }
  for (int i = 0; i < std::ssize(flow.operands); ++i) {
    const Operand& operand = flow.operands[i];
    if (writers[i] == 0 && operand.kind == Kind::output) {
      fail("{} is written by no pass", describe(operand));
    }
  }
}

// Adds the accesses that a plugin does not declare. A pass that writes output 0 also reads the
// epilogue's operands, and one that reads an input also reads its per-channel parameters.
void add_implied_accesses(Dataflow& flow, Pass& pass) {
  for (size_t i = 0, declared = pass.accesses.size(); i < declared; ++i) {
    const Access access = pass.accesses[i];  // The list grows meanwhile.
    const Operand& operand = flow.operands[access.operand];
    const auto imply = [&](Kind kind, const std::array<lamina_axis_map, max_rank>& axes) {
      const int implied = find_operand(flow, kind, operand.index);
      if (implied >= 0) pass.accesses.push_back({implied, LAMINA_ACCESS_READ, axes});
    };
    if (operand.kind == Kind::output && operand.index == 0) {
      imply(Kind::table, {});
      imply(Kind::residual, access.axes);
    } else if (operand.kind == Kind::input && operand.quantization.count > 1) {
      imply(Kind::scales, {access.axes[operand.quantization.axis]});
      imply(Kind::zero_points, {access.axes[operand.quantization.axis]});
    }
  }
}

}  // namespace

bool Access::follows(int iteration_axis) const {
  return std::any_of(axes.begin(), axes.end(), [&](const lamina_axis_map& map) {
    return map.kind != LAMINA_MAP_WHOLE && map.axis == iteration_axis;
  });
}

int64_t Pass::accumulator_bytes(const Dims& tile) const {
  if (accumulator_count == 0) return 0;
  Dims points = tile;
  for (int axis = 0; axis < tile.size(); ++axis) {
    if (!is_parallel(axis)) points[axis] = 1;
  }
  return byte_count(accumulator_dtype, {points.product(), accumulator_count});
}

bool Pass::can_merge() const {
  if (merge == LAMINA_MERGE_NEVER || accumulator_count == 0) return false;
  for (int axis = 0; axis < extent.size(); ++axis) {
    if (kind[axis] == LAMINA_AXIS_SEQUENTIAL) return false;
    for (const Access& access : accesses) {
      if (access.mode == LAMINA_ACCESS_STORE) return false;
      if (access.writes() && !is_parallel(axis) && access.follows(axis)) return false;
    }
  }
  return true;
}

bool has_work(const Pass& pass, const Dims& extent) {
  for (int axis = 0; axis < extent.size(); ++axis) {
    if (extent[axis] == 0 && pass.is_parallel(axis)) return false;
  }
  return true;
}

bool Dataflow::uses_input(int index) const {
  const int wanted = find_operand(*this, Kind::input, index);
  for (const Pass& pass : passes) {
    for (const Access& access : pass.accesses) {
      if (access.operand == wanted) return true;
    }
  }
  return false;
}

Dataflow Layer::dataflow() const {
  const std::vector<lamina_kept_buffer> kept = kept_buffers();
  const lamina_dataflow_hooks& hooks = type_->dataflow;
  Dataflow flow;
  call("dataflow", [&](lamina_error* error) -> lamina_status {
    flow = list_operands(*node_, kept);
    flow.declared = hooks.describe != nullptr;
    if (flow.declared) {
      DataflowAnswers answers;
      answers.accesses.reserve(flow.input_count + flow.output_count);
      const lamina_dataflow_sink sink{sizeof sink, &answers,
                                      collect<&DataflowAnswers::passes, DataflowAnswers>,
                                      collect<&DataflowAnswers::accesses, DataflowAnswers>};
      if (hooks.describe(state_.get(), &sink, error) != LAMINA_OK) return LAMINA_FAILED;
      for (const lamina_pass& pass : answers.passes) {
        flow.passes.push_back(checked_pass(pass, hooks.merge != nullptr));
        if (answers.passes.size() == 1) flow.passes[0].accesses.reserve(flow.operands.size());
      }
      for (const lamina_access& access : answers.accesses) {
        add_access(flow, access, hooks.range != nullptr);
      }
      check_writes(flow);
    } else {
      Pass& whole = flow.passes.emplace_back();
      for (int i = 0; i < std::ssize(flow.operands); ++i) {
        const Kind kind = flow.operands[i].kind;
        if (kind > Kind::kept) continue;
        whole.accesses.push_back(
            {i, kind == Kind::input ? LAMINA_ACCESS_READ : LAMINA_ACCESS_WRITE});
      }
    }
    for (Pass& pass : flow.passes) add_implied_accesses(flow, pass);
    return LAMINA_OK;
  });
  return flow;
}

}  // namespace lamina::core
