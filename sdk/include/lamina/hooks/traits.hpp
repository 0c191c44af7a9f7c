#pragma once

#include <span>
#include <vector>

#include "lamina/abi/traits.h"
#include "lamina/refusal.hpp"

namespace lamina {

// A strided index map, which says how an output rearranges input 0. See lamina_index_map.
struct IndexMap : lamina_index_map {
  explicit IndexMap(int64_t first = 0)
      : lamina_index_map{sizeof(lamina_index_map), 0, first, 0, {}, {}} {}

  // Adds a factor that counts faster than those before it.
  IndexMap& then(int64_t factor_extent, int64_t factor_step) {
    require(factor_count < LAMINA_MAX_FACTORS, "an index map has at most 16 factors");
    extent[factor_count] = factor_extent;
    step[factor_count++] = factor_step;
    return *this;
  }
};

enum class Strides : int32_t {
  preferred = LAMINA_LAYOUT_PREFERRED,
  needed = LAMINA_LAYOUT_NEEDED,
  dense = LAMINA_LAYOUT_DENSE,
};

enum class Service : int32_t {
  none = LAMINA_SERVICE_NONE,
  convert = LAMINA_SERVICE_CONVERT,
  lookup = LAMINA_SERVICE_LOOKUP,
  affine = LAMINA_SERVICE_AFFINE,
};

// The argument of the hook `void traits(Traits& traits) const`. abi/traits.h says what each trait
// promises.
class Traits {
 public:
  explicit Traits(const lamina_traits_sink& sink) : sink_(sink) { traits_.size = sizeof traits_; }

  Traits& pointwise() { return flag(LAMINA_TRAIT_POINTWISE); }
  Traits& in_place() { return flag(LAMINA_TRAIT_IN_PLACE); }
  Traits& sum() { return flag(LAMINA_TRAIT_SUM); }
  Traits& clamp(float low, float high, int input = 0) {
    traits_.input = input;
    traits_.low = low;
    traits_.high = high;
    return flag(LAMINA_TRAIT_CLAMP);
  }
  // Give either one gain and one offset for all elements, or one of each for every index of `axis`.
  Traits& affine(std::span<const float> gains, std::span<const float> offsets, int axis,
                 int input = 0) {
    require(gains.size() == offsets.size(), "an affine layer needs as many gains as offsets");
    traits_.input = input;
    traits_.axis = axis;
    gains_.assign(gains.begin(), gains.end());
    offsets_.assign(offsets.begin(), offsets.end());
    return flag(LAMINA_TRAIT_AFFINE);
  }
  Traits& concatenation(int axis) {
    traits_.axis = axis;
    return flag(LAMINA_TRAIT_CONCATENATION);
  }
  Traits& reads_frame(int placement_input) {
    traits_.input = placement_input;
    return flag(LAMINA_TRAIT_READS_FRAME);
  }
  // Lets Lamina fuse later layers into this one. The kernel must then do their work, most simply by
  // calling apply_epilogue().
  Traits& accepts_epilogues(uint32_t kinds = LAMINA_EPILOGUE_CLAMP | LAMINA_EPILOGUE_TABLE |
                                             LAMINA_EPILOGUE_RESIDUAL) {
    traits_.epilogues = kinds;
    return *this;
  }

  Traits& view(int output, IndexMap map) {
    map.output = output;
    sink_.index_map(sink_.context, &map);
    return *this;
  }

  // `order` lists the axes from outermost to innermost.
  Traits& input_layout(int input, Strides strength, const Dims& order) {
    return layout(false, input, strength, order);
  }
  Traits& output_layout(int output, Strides strength, const Dims& order) {
    return layout(true, output, strength, order);
  }

  void emit() {
    traits_.channels = static_cast<int64_t>(gains_.size());
    traits_.gains = gains_.data();
    traits_.offsets = offsets_.data();
    sink_.traits(sink_.context, &traits_);
  }

 private:
  Traits& flag(uint32_t trait) {
    traits_.flags |= trait;
    return *this;
  }
  Traits& layout(bool is_output, int index, Strides strength, const Dims& order) {
    lamina_layout answer{sizeof answer, is_output, index, static_cast<int32_t>(strength), 0, {}};
    for (const int64_t axis : order) answer.order[answer.rank++] = static_cast<int32_t>(axis);
    sink_.layout(sink_.context, &answer);
    return *this;
  }

  const lamina_traits_sink& sink_;
  lamina_traits traits_{};
  std::vector<float> gains_, offsets_;
};

}  // namespace lamina
