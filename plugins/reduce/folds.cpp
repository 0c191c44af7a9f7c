#include "folds.hpp"

#include <algorithm>
#include <cmath>

#include "lamina/arithmetic.hpp"

namespace lamina {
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

  static Accumulator step(Accumulator sum, T value) {
    const auto term = static_cast<Accumulator>(value);
    if constexpr (selects) {
      return (fold == Fold::max ? term > sum : term < sum) || term != term ? term : sum;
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

  static void add(const void* from, int64_t x_stride, void* into, int64_t stride, int64_t count) {
    const T* __restrict x = static_cast<const T*>(from);
    Accumulator* __restrict sums = static_cast<Accumulator*>(into);
    if (stride == 0) {
      Accumulator sum = *sums;
      for (int64_t i = 0; i < count; ++i) sum = step(sum, x[i * x_stride]);
      *sums = sum;
    } else {
      for (int64_t i = 0; i < count; ++i)
        sums[i * stride] = step(sums[i * stride], x[i * x_stride]);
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
  const float multiplier = in.scale / out.scale;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t sum = static_cast<const int64_t*>(from)[i] - terms * in.zero_point;
    static_cast<T*>(to)[i * stride] =
        fold == Fold::mean ? out.average(sum, terms, multiplier) : out.requantize(sum, multiplier);
  }
}

template <class T, Fold fold, Fold ending = Fold::sum>
Folder folder_of() {
  using Rows = Arithmetic<T, fold>;
  using Accumulator = typename Rows::Accumulator;
  return {dtype_of<Accumulator>(), Rows::start, Rows::add, finish<T, Accumulator, ending>};
}

template <class T>
Folder quantized_sum(Fold fold) {
  Folder folder = folder_of<T, Fold::sum>();
  folder.finish = fold == Fold::mean ? requantize<T, Fold::mean> : requantize<T, Fold::sum>;
  return folder;
}

}  // namespace

Folder folder_for(Fold fold, const Node& node) {
  const DType dtype = node.input(0).dtype();
  if (node.is_quantized() && (fold == Fold::sum || fold == Fold::mean)) {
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

}  // namespace lamina
