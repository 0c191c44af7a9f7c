// The library's three entry points. They check the operands and choose a driver.
#include "kernels/library.hpp"

#include "kernels/call.hpp"
#include "kernels/output_list.hpp"
#include "lamina/hooks/prepare.hpp"

namespace lamina::kernels {
namespace {

// What a tile must share with the operands that were prepared.
struct Signature {
  explicit Signature(const Problem& problem)
      : x(problem.x.dtype),
        w(problem.w.dtype),
        size(problem.w.size),
        stride(problem.stride),
        dilation(problem.dilation),
        group_outputs(problem.group_outputs),
        x_zero_point(problem.x_zero_point),
        is_exact(problem.is_exact) {}
  bool operator==(const Signature&) const = default;

  DType x, w;
  PerAxis size, stride, dilation;
  int64_t group_outputs;
  int32_t x_zero_point;
  bool is_exact;
};

struct Prepared : lamina_prepared_convolution {
  // Tells whether the weights that were packed once are those of this tile, and not of a slice.
  // The driver for planned tiles has packed their slices too, and checks each tile itself.
  bool is_whole(const Problem& problem) const {
    return is_planned || (problem.w.inputs == inputs && problem.y.dtype == y &&
                          (problem.bias != nullptr) == has_bias);
  }

  Signature signature;
  PerAxis pixels;
  int64_t inputs;
  DType y;
  bool has_bias;
  bool is_read_in_place = false;  // Set if whole tiles go to GEMV.
  bool is_planned = false;        // Set if a stored plan has fixed the tiles.
  const Driver* packed_once = nullptr;
  const Driver* packed_in_each_call = nullptr;
};

bool has_products(const Problem& problem) { return problem.w.inputs > 0 && problem.w.taps() > 0; }
bool has_results(const Problem& problem) {
  return problem.y.channels > 0 && product(problem.y.extent) > 0;
}

// Packed filters are indexed with 32 bits.
bool suits_packing(const Problem& whole) {
  constexpr int64_t longest_filter = 1 << 24;
  return has_products(whole) && has_results(whole) &&
         whole.w.inputs * whole.w.taps() <= longest_filter;
}

lamina_status prepare(const lamina_convolution* given, const lamina_host* host,
                      const lamina_prepared_convolution** result, lamina_error* error) {
  *result = nullptr;
  const lamina_convolution call = completed(*given);
  if (const char* fault = Problem::check(call)) return refuse_operands(error, fault);
  const Problem whole(call);
  const MicroKernels* kernels = micro_kernels_for(Isa{host->isa});
  if (kernels == nullptr || !suits_packing(whole)) return LAMINA_OK;

  HostMemory memory(*host);
  Prepared prepared{
      {}, Signature(whole), whole.y.extent, whole.w.inputs, whole.y.dtype, whole.bias != nullptr};
  // Long rows lose little to the sums across lanes, and then packing would only double the memory.
  constexpr int64_t long_row = 256;
  prepared.is_read_in_place = whole.w.data && suits_gemv(whole) && whole.w.inputs >= long_row;
  const lamina_shape* planned = Host(*host).planned_tile();
  prepared.is_planned = planned != nullptr;
  if (whole.has_constant_weights() && !prepared.is_read_in_place) {
    prepared.packed_once = planned ? pack_for_planned_tiles(call, *planned, *kernels, memory)
                                   : pack_constant_weights(whole, *kernels, memory);
  }
  prepared.packed_in_each_call = make_packing_gemm(whole, *kernels, memory);
  if (const Driver* usual =
          prepared.packed_once ? prepared.packed_once : prepared.packed_in_each_call) {
    static_cast<lamina_prepared_convolution&>(prepared) = {sizeof(lamina_prepared_convolution),
                                                           planned ? 1 : usual->channel_granule,
                                                           planned ? 1 : usual->row_granule};
    *result = memory.make(prepared);
  }
  if (!memory.is_exhausted()) return LAMINA_OK;
  *result = nullptr;
  return refuse_operands(error, "there is not enough memory for the packed weights");
}

int64_t scratch_bytes(const lamina_prepared_convolution* given, const lamina_shape* y,
                      int64_t inputs) {
  if (given == nullptr || y->rank < 2 || y->rank > 2 + LAMINA_MAX_WINDOW_RANK) return 0;
  const auto& prepared = static_cast<const Prepared&>(*given);
  if (prepared.is_read_in_place && inputs == prepared.inputs) return 0;
  // The drivers fit their blocks to the cache themselves. If fewer pixels needed less scratch, the
  // host would cut a layer into small tiles, each of which fetches all the weights again.
  Extents extents{per_axis(y->dims, y->rank, 1), y->dims[1], inputs};
  for (int axis = batch; axis < axis_count; ++axis) {
    extents.pixels[axis] = std::max(extents.pixels[axis], prepared.pixels[axis]);
  }
  const auto bytes_of = [&](const Driver* driver) {
    return driver == nullptr ? 0 : driver->scratch_bytes(extents);
  };
  if (prepared.is_planned) {
    return std::max(bytes_of(prepared.packed_once), bytes_of(prepared.packed_in_each_call));
  }
  const bool is_whole = prepared.packed_once != nullptr && inputs == prepared.inputs;
  return bytes_of(is_whole ? prepared.packed_once : prepared.packed_in_each_call);
}

// Adds a residual to a finished result, for one whose channels are not adjacent.
template <class T>
void add_residual(const Problem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  PerAxis at{};
  do {
    for (int64_t channel = 0; channel < problem.y.channels; ++channel) {
      T& y = *reinterpret_cast<T*>(problem.y.at(at) + channel * problem.y.channel_stride);
      y = epilogue.add(y, *reinterpret_cast<const T*>(problem.residual.at(at) +
                                                      channel * problem.residual.channel_stride));
    }
  } while (advance(at, problem.y.extent));
}

bool run_tuned(const Problem& problem, const Prepared* prepared, Isa isa, const Arena& scratch) {
  const MicroKernels* kernels = micro_kernels_for(isa);
  if (kernels == nullptr || !has_products(problem)) return false;
  const Driver* driver = prepared && prepared->is_whole(problem) ? prepared->packed_once : nullptr;
  if (driver == nullptr && suits_gemv(problem) && problem.x.has_adjacent_channels()) {
    run_gemv(problem, *kernels);
    return true;
  }
  if (driver == nullptr && prepared) driver = prepared->packed_in_each_call;
  // An exact sum of floats must begin with what was carried, but the micro-kernels add that last.
  if (driver == nullptr || !is_tunable(problem) ||
      (problem.is_exact && problem.carried.dtype == DType::f32)) {
    return false;
  }
  const auto run_driver = [&](const Problem& tile) {
    if (driver->run(tile, scratch)) return true;
    const Driver* other = prepared->is_planned ? prepared->packed_in_each_call : nullptr;
    return other != nullptr && other != driver && other->run(tile, scratch);
  };
  if (problem.residual.has_adjacent_channels()) return run_driver(problem);
  Problem without_residual = problem;
  without_residual.residual = {};
  if (!run_driver(without_residual)) return false;
  (problem.y.dtype == DType::u8    ? add_residual<uint8_t>
   : problem.y.dtype == DType::i16 ? add_residual<int16_t>
                                   : add_residual<float>)(problem);
  return true;
}

lamina_status run(const lamina_convolution* given, const lamina_prepared_convolution* opaque,
                  lamina_isa isa, void* scratch, int64_t bytes, lamina_error* error) {
  const lamina_convolution call = completed(*given);
  if (const char* fault = Problem::check(call)) return refuse_operands(error, fault);
  const Problem problem(call);
  const auto* prepared = static_cast<const Prepared*>(opaque);
  if (prepared != nullptr && prepared->signature != Signature(problem)) {
    return refuse_operands(error, "their types, window or groups are not those that were prepared");
  }
  if (!has_results(problem)) return LAMINA_OK;
  if (!run_tuned(problem, prepared, Isa{isa}, Arena(scratch, bytes)))
    run_portable(problem, Isa{isa});
  return LAMINA_OK;
}

}  // namespace

const Driver* pack_constant_weights(const Problem& whole, const MicroKernels& kernels,
                                    HostMemory& host) {
  for (const auto make : {make_sliding_depthwise, make_depthwise, make_winograd, make_gemm}) {
    if (const Driver* driver = make(whole, kernels, host)) return driver;
  }
  return nullptr;
}

const lamina_kernel_library& library() {
  static constexpr lamina_kernel_library functions{sizeof functions, prepare, scratch_bytes, run};
  return functions;
}

}  // namespace lamina::kernels
