#include "folds.hpp"

#include <algorithm>
#include <cmath>

#include "lamina/arithmetic.hpp"

namespace lamina::reduce {
namespace {

// Sums of integers are unsigned, so that they may wrap.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

template <class T, Fold fold>
struct Arithmetic {
  static constexpr bool selects = fold == Fold::max || fold == Fold::min;
  using Accumulator = std::conditional_t<selects, T, Wide<T>>;
  using Limits = std::numeric_limits<T>;

  static Accumulator identity() {
    if (!selects) return fold == Fold::product;
    if constexpr (Limits::has_infinity) {
      return fold == Fold::max ? -Limits::infinity() : Limits::infinity();
    }
    return static_cast<Accumulator>(fold == Fold::max ? Limits::lowest() : Limits::max());
  }

  static Accumulator step(Accumulator sum, T stored, int32_t zero_point) {
    constexpr bool is_centred = sizeof(T) < 4 && (fold == Fold::sum_square || fold == Fold::l1);
    const auto value = [&] {
      if constexpr (is_centred)
        return stored - zero_point;
      else
        return stored;
    }();
    const auto term = static_cast<Accumulator>(value);
    if constexpr (selects) {
      // Adding 0 turns -0 into +0, so that the order of the terms does not show.
      return (fold == Fold::max ? term > sum : term < sum) || term != term
                 ? static_cast<T>(term + 0)
                 : sum;
    } else if constexpr (fold == Fold::product) {
      return sum * term;
    } else if constexpr (fold == Fold::sum_square) {
      return sum + term * term;
    } else if constexpr (fold == Fold::l1) {
      return sum + (value > 0 ? term : -term);
    } else {
      return sum + term;
    }
  }

  static void start(void* accumulators, int64_t count) {
    std::fill_n(static_cast<Accumulator*>(accumulators), count, identity());
  }

  static void add(const void* from, int64_t x_stride, int32_t zero_point, void* into,
                  int64_t stride, int64_t count) {
    const T* __restrict x = static_cast<const T*>(from);
    Accumulator* __restrict sums = static_cast<Accumulator*>(into);
    if (stride == 0) {
      Accumulator sum = *sums;
      for (int64_t i = 0; i < count; ++i) sum = step(sum, x[i * x_stride], zero_point);
      *sums = sum;
    } else {
      for (int64_t i = 0; i < count; ++i)
        sums[i * stride] = step(sums[i * stride], x[i * x_stride], zero_point);
    }
  }
};

template <class T, class Accumulator, Fold fold>
void finish(const Node&, int64_t terms, const void* from, void* to, int64_t stride, int64_t count) {
  using Number = std::conditional_t<std::is_signed_v<T> && std::is_same_v<Accumulator, uint64_t>,
                                    int64_t, Accumulator>;
  for (int64_t i = 0; i < count; ++i) {
    auto result = static_cast<Number>(static_cast<const Accumulator*>(from)[i]);
    if constexpr (fold == Fold::mean) {
      if (terms > 0 || std::is_floating_point_v<T>) result /= static_cast<Number>(terms);
    } else if constexpr (fold == Fold::l2) {
      result =
          static_cast<Number>(std::sqrt(static_cast<double>(static_cast<Accumulator>(result))));
    }
    static_cast<T*>(to)[i * stride] = static_cast<T>(result);
  }
}

template <class T, Fold fold>
void requantize(const Node& node, int64_t terms, const void* from, void* to, int64_t stride,
                int64_t count) {
  const Grid<T> in(node.input(0)), out(node.output());
  const float multiplier = (fold == Fold::sum_square ? in.scale * in.scale : in.scale) / out.scale;
  const int64_t excess = fold == Fold::sum || fold == Fold::mean ? terms * in.zero_point : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t sum = static_cast<const int64_t*>(from)[i] - excess;
    static_cast<T*>(to)[i * stride] =
        fold == Fold::mean ? out.average(sum, terms, multiplier)
        : fold == Fold::l2 ? out.round(std::sqrt(static_cast<float>(sum)) * multiplier)
                           : out.requantize(sum, multiplier);
  }
}

template <class T, Fold fold, Fold ending = Fold::sum>
Folder folder_of() {
  using Rows = Arithmetic<T, fold>;
  using Accumulator = typename Rows::Accumulator;
  return {dtype_of<Accumulator>(), Rows::start, Rows::add, finish<T, Accumulator, ending>};
}

template <class T, Fold fold, Fold ending = fold>
Folder requantizing() {
  using Rows = Arithmetic<T, fold>;
  return {dtype_of<typename Rows::Accumulator>(), Rows::start, Rows::add, requantize<T, ending>};
}

template <class T>
Folder quantized_sum(Fold fold) {
  switch (fold) {
    case Fold::sum: return requantizing<T, Fold::sum>();
    case Fold::mean: return requantizing<T, Fold::sum, Fold::mean>();
    case Fold::l1: return requantizing<T, Fold::l1>();
    case Fold::l2: return requantizing<T, Fold::sum_square, Fold::l2>();
    case Fold::sum_square: return requantizing<T, Fold::sum_square>();
    default: refuse("a product cannot be quantized");
  }
}

}  // namespace

Folder folder_for(Fold fold, const Node& node) {
  const DType dtype = node.input(0).dtype();
  if (node.is_quantized() && fold != Fold::max && fold != Fold::min) {
    require(dtype == DType::u8 || dtype == DType::i16, "a quantized input cannot be ", dtype);
    require(node.output().dtype() == dtype, "the output must be ", dtype);
    return dtype == DType::u8 ? quantized_sum<uint8_t>(fold) : quantized_sum<int16_t>(fold);
  }
  return visit_dtype(dtype, [&]<class T>(T) -> Folder {
    if (fold == Fold::max) return folder_of<T, Fold::max>();
    if (fold == Fold::min) return folder_of<T, Fold::min>();
    if constexpr (sizeof(T) >= 4) {
      switch (fold) {
        case Fold::sum: return folder_of<T, Fold::sum>();
        case Fold::mean: return folder_of<T, Fold::sum, Fold::mean>();
        case Fold::l1: return folder_of<T, Fold::l1>();
        case Fold::l2: return folder_of<T, Fold::sum_square, Fold::l2>();
        case Fold::sum_square: return folder_of<T, Fold::sum_square>();
        default: return folder_of<T, Fold::product>();
      }
    }
    refuse("the input cannot be ", dtype, ": cast it to a type of at least 32 bits");
  });
}

}  // namespace lamina::reduce
