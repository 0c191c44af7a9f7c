#include "camera/axis.hpp"

#include "lamina/arithmetic.hpp"

namespace lamina::camera {

int64_t AxisLimits::most_span(int64_t pixels) const {
  // A span may be widened by a pixel at each end, since two pixels share their chroma.
  const auto covered = static_cast<int64_t>(static_cast<double>(pixels) * most_step);
  return std::min(frame, covered + most_taps + 3);
}

AxisPlacement::AxisPlacement(const View<const int64_t>& placement, int axis,
                             const AxisLimits& limits)
    : begin(placement(axis, 0)),
      size(placement(axis, 1)),
      resized(placement(axis, 2)),
      offset(placement(axis, 3)) {
  constexpr int64_t most_resized = int64_t{1} << 40;
  const char* name = axis == 0 ? " rows" : " columns";
  require(begin >= 0 && size > 0 && size <= limits.frame - begin, "a crop of ", size, name,
          " from ", begin, " on leaves the frame's ", limits.frame);
  require(resized > 0 && resized <= most_resized && offset >= -most_resized &&
              offset <= most_resized &&
              static_cast<double>(size) / static_cast<double>(resized) <= limits.most_step,
          size, name, " cannot be scaled to ", resized, " at the offset ", offset);
}

AxisTaps::AxisTaps(const AxisPlacement& placement, const Resampling& resampling, int64_t tile_begin,
                   int64_t tile_extent, const TapTable& table, float* weights)
    : taps(table) {
  const int64_t first = tile_begin - placement.offset;
  skipped = std::clamp<int64_t>(-first, 0, tile_extent);
  count = std::clamp<int64_t>(placement.resized - first, skipped, tile_extent) - skipped;
  std::fill_n(taps.first, taps.pitch, 0);
  std::fill_n(taps.weights, taps.pitch * 2 * taps.pairs, int16_t{0});
  taps.pairs = 1;
  begin = placement.begin + placement.size;
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    const Resampling::Taps found = resampling.taps(first + skipped + pixel, weights);
    // Rounding the running sum makes the weights add up exactly, so that flat areas keep their
    // level. Taps at either end whose weight rounds to 0 are dropped.
    int64_t source = placement.begin + found.first, kept = 0, used = 0;
    int32_t given = 0;
    float sum = 0;
    for (int64_t tap = 0; tap < found.count; ++tap) {
      sum += weights[tap];
      const int32_t due =
          tap + 1 == found.count ? whole_weight : Grid<int16_t>().round(sum * whole_weight);
      if (due == given && kept == 0) {
        ++source;
        continue;
      }
      taps.weight(pixel, kept++) = static_cast<int16_t>(due - given);
      if (due != given) used = kept;
      given = due;
    }
    taps.first[pixel] = static_cast<int32_t>(source);
    taps.pairs = std::max(taps.pairs, ceil_div(used, 2));
    begin = std::min(begin, source);
    end = std::max(end, source + used);
  }
}

void AxisTaps::address_lines(int64_t granule) {
  begin -= begin % granule;
  end = round_up(end, granule);
  for (int64_t x = 0; x < count; ++x) taps.first[x] -= static_cast<int32_t>(begin);
  // The pixels that only fill the last vector repeat the place of the one before.
  std::fill(taps.first + count, taps.first + taps.pitch, taps.first[count - 1]);
  const auto share_blocks = [&](int neighbours) {
    for (int64_t x = 0; x < count; ++x) {
      const int64_t distance = taps.first[x] - taps.first[x & -neighbours];
      if (distance < 0 || distance + 2 > block_levels) return false;
    }
    return true;
  };
  taps.neighbours = share_blocks(4) ? 4 : share_blocks(2) ? 2 : 1;
}

}  // namespace lamina::camera
