#include "kernels/packing.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/filter_reader.hpp"
#include "kernels/interleave.hpp"

namespace lamina::kernels {
namespace {

// The magnitudes of weights may sum to this before their products with int16 can overflow int32.
constexpr int32_t weight_budget = INT32_MAX / 32768;

// Finds the longest run of weights whose products are safe in int32, wherever in the filters of a
// panel such a run begins at a multiple of its length. The largest weight gives a length that is
// always safe, but most weights are far smaller.
class SafeRun {
 public:
  void add(const int32_t* filter, int64_t length) {
    int32_t totals[std::size(eighths)] = {};
    for (int64_t first = 0, eighth = 1; first < length; first += 8, ++eighth) {
      int32_t magnitude = 0;
      for (int64_t i = first; i < std::min(first + 8, length); ++i)
        magnitude += std::abs(filter[i]);
      for (size_t run = 0; run < std::size(eighths); ++run) {
        totals[run] += magnitude;
        is_unsafe_[run] |= totals[run] > weight_budget;
        if (eighth % eighths[run] == 0) totals[run] = 0;
      }
    }
  }
  int32_t length() const {
    for (size_t run = 0; run < std::size(eighths); ++run) {
      if (!is_unsafe_[run]) return 8 * eighths[run];
    }
    return 4;
  }

 private:
  static constexpr int eighths[] = {64, 32, 16, 12, 8, 6, 5, 4, 3, 2, 1};
  bool is_unsafe_[std::size(eighths)] = {};
};

// Returns the largest magnitude that a filter's sum can have with its bias, whatever the input.
double largest_total(const Problem& problem, const FilterSums& sums, int64_t bias) {
  const bool has_bytes = problem.x.dtype == DType::u8;
  const double above =
      (has_bytes ? UINT8_MAX : INT16_MAX) - static_cast<double>(problem.x_zero_point);
  const double below = static_cast<double>(problem.x_zero_point) - (has_bytes ? 0 : INT16_MIN);
  const auto positive = static_cast<double>(sums.positive),
             negative = static_cast<double>(sums.negative);
  return std::max(positive * above + negative * below + static_cast<double>(bias),
                  positive * below + negative * above - static_cast<double>(bias));
}

int64_t panel_width(const Packing& packing, int64_t channels) {
  const int nr = packing.kernel->nr;
  return channels > nr / 2 ? nr : nr / 2;
}

int64_t filter_bytes(const Packing& packing) {
  return packing.length * size_of(packing.kernel->weight) * packing.planes;
}

// Packs one panel, for an input of type X.
template <class X>
class PanelWriter {
  // The type that holds a weight less its zero point.
  using T = std::conditional_t<sizeof(X) == 1, int16_t,
                               std::conditional_t<sizeof(X) == 2, int32_t, float>>;

 public:
  // Where the numbers of a panel's channels go.
  struct Columns {
    int32_t *bias, *high_bias;
    float* multipliers;
  };

  PanelWriter(const Problem& problem, const Packing& packing, void* workspace)
      : problem_(problem),
        packing_(packing),
        filter_(static_cast<T*>(workspace)),
        input_zero_(problem.is_quantized() ? problem.x_zero_point - packing.kernel->input_shift
                                           : 0) {}

  // Completes a panel whose place and channels are set. It returns false if the sums or the
  // multipliers are beyond the micro-kernels.
  bool write(Panel& panel, uint8_t* weights, const Columns& columns) {
    const auto nr = static_cast<ptrdiff_t>(panel_width(packing_, panel.channels));
    const int64_t first = panel.first - problem_.first_output;
    if (write_narrow_matrix(first, panel.channels, weights, nr, columns)) {
      panel.bytes /= std::exchange(panel.planes, 1);
    } else if (is_plain_matrix()) {
      visit_dtype(problem_.w.dtype, [&]<class W>(W) {
        if constexpr (sizeof(W) == sizeof(X) && std::is_integral_v<W> == std::is_integral_v<X>) {
          write_matrix<W>(first, panel.channels, weights, nr, columns);
        }
      });
    } else {
      for (ptrdiff_t column = 0; column < panel.channels; ++column) {
        write_filter(first + column, column, weights, nr, columns);
      }
    }
    if (largest_total_ > (sizeof(X) == 1 ? INT32_MAX : 0x1p46) || !std::isfinite(largest_steps_))
      return false;
    panel.needs_limit = largest_steps_ >= 0x1p30;
    panel.is_small = largest_total_ < 0x1p22 && largest_steps_ < 32000;
    if (largest_total_ <= INT32_MAX && panel.planes == 1) return true;
    const int32_t run = packing_.planes == 2 ? weight_budget / 256 / 8 * 8 : safe_run_.length();
    panel.high_bias = columns.high_bias;
    panel.safe_steps = run / packing_.kernel->depth;
    if (packing_.planes == 1 && largest_bias_ < INT32_MAX) {
      const double norm = (INT32_MAX - largest_bias_) / std::max(largest_norm_, 1.0);
      panel.safe_energy = static_cast<float>(norm * norm);
    }
    // Each run adds up to 2^16 to what the high part of a wide sum leaves out.
    return packing_.planes * ceil_div(packing_.length, run) < INT16_MAX - 2;
  }

 private:
  // Tells whether the filters can be packed where they lie, as those of attention must be to be
  // fast.
  bool is_plain_matrix() const {
    constexpr int64_t longest = 1 << 13;  // Beyond this the bounds of the types are too coarse.
    const Filters& w = problem_.w;
    return packing_.is_per_call && w.taps() == 1 && w.quantization.count <= 1 &&
           w.inputs <= longest && size_of(w.dtype) == sizeof(X) &&
           (w.input_stride == 1 || w.output_stride == 1);
  }

  // Writes the planes of a plain matrix's panel.
  template <class W>
  void interleave(const Packing& packing, int64_t first, ptrdiff_t channels, uint8_t* weights,
                  ptrdiff_t nr) const {
    const Filters& w = problem_.w;
    const W* filters = static_cast<const W*>(w.data) + first * w.output_stride;
    const auto count = static_cast<ptrdiff_t>(w.inputs), pitch = matrix_pitch();
    const int32_t zero = w.zero_point(0) + packing.row_factor;
    for_each_plane<X>(
        packing, weights, nr,
        [&]<class Packed, int KR, class Convert>(const PanelPlane<Packed, KR, Convert>& plane) {
          std::fill(plane.weights + count / KR * KR * nr, plane.weights + packing.length * nr,
                    Packed{});
          if (w.input_stride != 1) return plane.write_rows(filters, pitch, count, zero, channels);
          for (ptrdiff_t n = 0; n < channels; ++n)
            plane.write_column(filters + n * pitch, count, zero, n);
        });
  }

  ptrdiff_t matrix_pitch() const {
    const Filters& w = problem_.w;
    return static_cast<ptrdiff_t>(w.input_stride == 1 ? w.output_stride : w.input_stride);
  }

  // Describes the channels of a plain matrix, given the sums of their weights. total_with(bias)
  // bounds their totals.
  template <class Bound>
  void describe_all(int64_t first, ptrdiff_t channels, const int32_t* sums, Bound total_with,
                    const Columns& columns) {
    // Without a bias the channels differ only in the sums of their weights.
    const ptrdiff_t described = problem_.bias == nullptr ? 1 : channels;
    for (ptrdiff_t n = 0; n < described; ++n) {
      describe(first + n, n, sums[n], total_with(bias_of(first + n)), columns);
    }
    for (ptrdiff_t n = described; n < channels; ++n) write_bias(n, 0, sums[n], columns);
    std::fill(columns.multipliers + described, columns.multipliers + channels,
              columns.multipliers[0]);
  }

  template <class W>
  void write_matrix(int64_t first, ptrdiff_t channels, uint8_t* weights, ptrdiff_t nr,
                    const Columns& columns) {
    interleave<W>(packing_, first, channels, weights, nr);
    const Filters& w = problem_.w;
    const auto count = static_cast<ptrdiff_t>(w.inputs), pitch = matrix_pitch();
    int32_t sums[most_nr] = {};
    if constexpr (std::is_integral_v<W>) {
      const W* filters = static_cast<const W*>(w.data) + first * w.output_stride;
      std::fill_n(sums, channels, static_cast<int32_t>(-count * w.zero_point(0)));
      for (ptrdiff_t n = 0; n < channels && w.input_stride == 1; ++n) {
        sums[n] = std::accumulate(filters + n * pitch, filters + n * pitch + count, sums[n]);
      }
      for (ptrdiff_t k = 0; k < count && w.input_stride != 1; ++k) {
        for (ptrdiff_t n = 0; n < channels; ++n) sums[n] += filters[k * pitch + n];
      }
    }
    const int64_t most = int64_t{count} * (sizeof(W) == 1 ? UINT8_MAX : UINT16_MAX);
    const auto total_with = [&](int64_t bias) {
      return largest_total(problem_, {most, most}, bias);
    };
    describe_all(first, channels, sums, total_with, columns);
  }

  // Tries a plain matrix of int16 as a single plane. That is right if int16 holds the weights less
  // their zero point, and if by the Cauchy-Schwarz inequality all sums of this call fit int32.
  bool write_narrow_matrix(int64_t first, ptrdiff_t channels, uint8_t* weights, ptrdiff_t nr,
                           const Columns& columns) {
    if constexpr (sizeof(X) != 2) {
      return false;
    } else {
      if (!std::isfinite(packing_.inputs.energy) || !is_plain_matrix()) return false;
      Packing single = packing_;
      single.planes = 1;
      interleave<int16_t>(single, first, channels, weights, nr);
      const ptrdiff_t kr = packing_.kernel->kr;
      PanelSurvey survey;
      packing_.inputs.kernels->survey_panel(reinterpret_cast<const int16_t*>(weights), nr * kr,
                                            static_cast<ptrdiff_t>(packing_.length) / kr, survey);
      // A weight that has wrapped around does not lead back into int16.
      const int32_t zero = problem_.w.zero_point(0);
      if (survey.least + zero < INT16_MIN || survey.most + zero > INT16_MAX) return false;
      for (ptrdiff_t n = 0; kr == 2 && n < channels; ++n) {
        survey.sums[n] = survey.sums[2 * n] + survey.sums[2 * n + 1];
        survey.energies[n] = survey.energies[2 * n] + survey.energies[2 * n + 1];
      }
      // The longest plain matrix loses less than this to the rounding of its squares and their sum.
      constexpr double margin = 1.002;
      const double energy = *std::max_element(survey.energies, survey.energies + channels);
      const double reach = std::sqrt(margin * energy * packing_.inputs.energy);
      const auto total_with = [reach](int64_t bias) {
        return reach + std::abs(static_cast<double>(bias));
      };
      describe_all(first, channels, survey.sums, total_with, columns);
      return largest_total_ <= INT32_MAX;
    }
  }

  void write_filter(int64_t channel, ptrdiff_t column, uint8_t* weights, ptrdiff_t nr,
                    const Columns& columns) {
    const auto length = static_cast<ptrdiff_t>(packing_.length);
    read_filter(problem_, packing_, channel, filter_);
    FilterSums sums;
    if constexpr (std::is_integral_v<X>) sums = sums_of(filter_, length);
    const int64_t left_out = packing_.row_factor * problem_.w.inputs * problem_.w.taps();
    const int64_t total = sums.positive - sums.negative + left_out;
    (left_out > 0 ? sums.positive : sums.negative) += std::abs(left_out);
    describe(channel, column, total, largest_total(problem_, sums, bias_of(channel)), columns);
    if constexpr (sizeof(X) == 2) {
      if (packing_.planes == 1) {
        safe_run_.add(filter_, length);
        const auto square = [](int32_t weight) { return weight * weight; };
        const int64_t energy =
            std::transform_reduce(filter_, filter_ + length, int64_t{0}, std::plus(), square);
        largest_norm_ = std::max(largest_norm_, std::sqrt(static_cast<double>(energy)));
      }
    }
    if (packing_.transform) packing_.transform(filter_, length);
    for_each_plane<X>(packing_, weights, nr,
                      [&](const auto& plane) { plane.write_column(filter_, length, 0, column); });
  }

  // Folds the input's zero point into a bias. That may wrap, and so may the sums. Their total still
  // comes out right.
  void write_bias(ptrdiff_t column, int64_t bias, int64_t weight_sum,
                  const Columns& columns) const {
    const auto folded =
        static_cast<int64_t>(static_cast<uint64_t>(bias) - input_zero_ * weight_sum);
    columns.bias[column] = static_cast<int32_t>(folded);
    if constexpr (sizeof(X) == 2) columns.high_bias[column] = static_cast<int32_t>(folded >> 16);
  }

  int64_t bias_of(int64_t channel) const {
    return std::is_integral_v<X> ? problem_.integer_bias(channel) : 0;
  }

  // Writes a channel's bias and multiplier, given the sum of its weights and a bound on its totals.
  void describe(int64_t channel, ptrdiff_t column, int64_t weight_sum, double total,
                const Columns& columns) {
    if constexpr (std::is_same_v<X, float>) {
      columns.bias[column] = std::bit_cast<int32_t>(problem_.float_bias(channel));
    } else {
      const int64_t bias = problem_.integer_bias(channel);
      write_bias(column, bias, weight_sum, columns);
      const float multiplier = problem_.stores_sums() ? 0 : problem_.multiplier(channel);
      columns.multipliers[column] = multiplier;
      largest_total_ = std::max(largest_total_, total);
      largest_steps_ = std::isfinite(multiplier)
                           ? std::max(largest_steps_, total * std::abs(multiplier))
                           : INFINITY;
      largest_bias_ = std::max(largest_bias_, std::abs(static_cast<double>(bias)));
    }
  }

  static constexpr int most_nr = 64;

  const Problem& problem_;
  const Packing& packing_;
  T* filter_;
  int64_t input_zero_;  // The zero point of the inputs as the micro-kernel multiplies them.
  // Over the panel's channels: the largest sum, that sum when it is scaled, filter's norm and bias.
  double largest_total_ = 0, largest_steps_ = 0, largest_norm_ = 0, largest_bias_ = 0;
  SafeRun safe_run_;
};

}  // namespace

PackedFilters::PackedFilters(Arena& arena, const Packing& packing, int64_t channels,
                             bool straddles) {
  const bool has_groups = packing.group_outputs != 0;
  const int64_t groups = has_groups ? ceil_div(channels, packing.group_outputs) + straddles : 1;
  const int64_t per_group = has_groups ? packing.group_outputs : channels;
  const int64_t columns = groups * round_up(per_group, packing.kernel->nr / 2);
  panels_ = arena.take<Panel>(groups * ceil_div(per_group, packing.kernel->nr));
  bias_ = arena.take<int32_t>(columns);
  high_bias_ = arena.take<int32_t>(packing.kernel->run_wide ? columns : 0);
  multipliers_ = arena.take<float>(columns);
  weights_ = arena.take<uint8_t>(columns * filter_bytes(packing));
}

std::span<const Panel> PackedFilters::pack(const Problem& problem, const Packing& packing,
                                           void* workspace) const {
  switch (problem.x.dtype) {
    case DType::u8: return pack_as<uint8_t>(problem, packing, workspace);
    case DType::i16: return pack_as<int16_t>(problem, packing, workspace);
    default: return pack_as<float>(problem, packing, workspace);
  }
}

template <class X>
std::span<const Panel> PackedFilters::pack_as(const Problem& problem, const Packing& packing,
                                              void* workspace) const {
  Panel* panel = panels_;
  for (int64_t first = 0, done = 0; first < problem.y.channels; first += panel++->channels) {
    int64_t channels = std::min<int64_t>(packing.kernel->nr, problem.y.channels - first);
    if (const int64_t group = packing.group_outputs) {
      channels = std::min(channels, group - (problem.first_output + first) % group);
    }
    const int64_t nr = panel_width(packing, channels);
    uint8_t* weights = weights_ + done * filter_bytes(packing);
    int32_t* high_bias = sizeof(X) == 2 ? high_bias_ + done : nullptr;
    *panel = {.weights = weights,
              .bias = bias_ + done,
              .multipliers = multipliers_ + done,
              .bytes = static_cast<ptrdiff_t>(nr * filter_bytes(packing)),
              .first = static_cast<ptrdiff_t>(problem.first_output + first),
              .channels = static_cast<ptrdiff_t>(channels),
              .planes = static_cast<int8_t>(packing.planes)};
    if (channels < nr) {
      std::memset(weights, 0, panel->bytes);
      std::fill_n(bias_ + done, nr, 0);
      std::fill_n(multipliers_ + done, nr, 0.0F);
      if (high_bias != nullptr) std::fill_n(high_bias, nr, 0);
    }
    if (!PanelWriter<X>(problem, packing, workspace)
             .write(*panel, weights, {bias_ + done, high_bias, multipliers_ + done}))
      return {};
    done += nr;
  }
  return {panels_, panel};
}

std::span<const Panel> pack_once(const Problem& whole, const Packing& packing, HostMemory& host) {
  Arena counter;
  const PackedFilters counted(counter, packing, whole.y.channels, false);
  Arena arena(host.take<uint8_t>(counter.used()), counter.used());
  const PackedFilters filters(arena, packing, whole.y.channels, false);
  if (!arena.suffices()) return {};
  std::vector<uint8_t> workspace(static_cast<size_t>(PackedFilters::workspace_bytes(packing)));
  return filters.pack(whole, packing, workspace.data());
}

std::span<const Panel> panels_of_tile(std::span<const Panel> all, const Problem& problem) {
  const auto panel_from = [&](int64_t channel) {
    return std::partition_point(all.begin(), all.end(),
                                [&](const Panel& panel) { return panel.first < channel; });
  };
  const int64_t end = problem.first_output + problem.y.channels;
  const std::span<const Panel> panels(panel_from(problem.first_output), panel_from(end));
  const bool covers = !panels.empty() && panels.front().first == problem.first_output &&
                      panels.back().first + panels.back().channels == end;
  return covers ? panels : std::span<const Panel>();
}

int64_t panel_granule(const Packing& packing) {
  return packing.group_outputs % packing.kernel->nr == 0 ? packing.kernel->nr
                                                         : packing.group_outputs;
}

}  // namespace lamina::kernels
