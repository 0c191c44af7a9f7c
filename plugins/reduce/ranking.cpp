// ArgMax, ArgMin and TopK. They compare keys: integers that are ordered as the values are, so that
// slices of any type carry the same accumulators.
#include <algorithm>
#include <bit>

#include "geometry.hpp"
#include "lamina/untyped.hpp"

namespace lamina::reduce {
namespace {

struct Ranked {
  int64_t key, index;
};

// The bits of a negative float grow as its value falls, so this flips them. The function is its own
// inverse.
template <class Bits>
Bits reorder(Bits bits) {
  return bits < 0 ? bits ^ std::numeric_limits<Bits>::max() : bits;
}
template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// NaN ranks above all else, and the two zeros alike.
template <class T>
int64_t key_of(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (value != value) return std::numeric_limits<BitsOf<T>>::max();
    return reorder(std::bit_cast<BitsOf<T>>(value + T{0}));
  } else {
    return static_cast<int64_t>(value) ^ (std::is_same_v<T, uint64_t> ? INT64_MIN : 0);
  }
}

template <class T>
T value_of(int64_t key) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(reorder(static_cast<BitsOf<T>>(key)));
  } else {
    return static_cast<T>(key ^ (std::is_same_v<T, uint64_t> ? INT64_MIN : 0));
  }
}

// Returns the first of the greatest keys in a row, which must not be empty. With `flip` set to ~0
// it finds the least instead.
template <class T>
Ranked best_of(const void* data, int64_t stride, int64_t count, int64_t flip) {
  const T* x = static_cast<const T*>(data);
  if constexpr (sizeof(T) <= 4) {
    // With the index packed into the bits below the key, the loop is a plain maximum, and has no
    // branch to mispredict.
    if (count <= 1 << 30) {
      int64_t packed = INT64_MIN;
      for (int64_t i = 0; i < count; ++i) {
        packed = std::max(packed, (key_of(x[i * stride]) ^ flip) * (1 << 30) + (count - 1 - i));
      }
      return {packed >> 30, count - 1 - (packed & ((1 << 30) - 1))};
    }
  }
  Ranked best{key_of(x[0]) ^ flip, 0};
  for (int64_t i = 1; i < count; ++i) {
    const int64_t key = key_of(x[i * stride]) ^ flip;
    if (key > best.key) best = {key, i};
  }
  return best;
}

class Arg {
 public:
  static constexpr const char* examples[] = {
      "f32[1,21,5,4]; axis=1", "i32[3,400]; axis=-1 keepdims=0 select_last_index=1", "u8[50,3]"};
  static constexpr Kernel f32{};

  Arg(const Node& node, int64_t flip)
      : axis_(node.input(0).axis(node.attribute<int64_t>("axis", 0))),
        reduced_(node, {axis_}),
        flip_(flip),
        takes_last_(node.attribute("select_last_index", false)),
        best_of_(visit_dtype(node.input(0).dtype(), []<class T>(T) { return &best_of<T>; })) {
    require(reduced_.count() > 0, "axis ", axis_, " of ", reduced_.input, " is empty");
  }

  void shape(Shapes& outputs) const { outputs.set(0, DType::i64, reduced_.output()); }
  void quantization(Roles& roles) const { roles.activation(0); }
  void dataflow(Dataflow& flow) const {
    reduced_.add_pass(flow).accumulate<int64_t>(Merge::custom, 2);
  }
  void merge(int, void* into, const void* from, int64_t points) const {
    Ranked* ours = static_cast<Ranked*>(into);
    for (int64_t i = 0; i < points; ++i) {
      ours[i] = better(ours[i], static_cast<const Ranked*>(from)[i]);
    }
  }

  void run_int8(const Tile& tile) const { run(tile); }
  void run_int16(const Tile& tile) const { run(tile); }
  void run(const Tile& tile) const {
    const View<const std::byte> x = tile.input<std::byte>();
    const View<int64_t> y = tile.output<int64_t>();
    const Dims strides = reduced_.output_strides(y.abi());
    const int64_t width = size_of(DType{x.abi().dtype}), count = tile.extent(axis_);
    const int64_t start = takes_last_ ? count - 1 : 0, direction = takes_last_ ? -1 : 1;
    const std::byte* first = x.data() + start * x.stride(axis_) * width;
    Ranked* carried = tile.accumulators<Ranked>();
    for_each_index(reduced_.points(tile.extents()), [&](const Dims& at) {
      Ranked best = best_of_(first + dot(at, x.abi().stride) * width, direction * x.stride(axis_),
                             count, flip_);
      best.index = tile.begin(axis_) + start + direction * best.index;
      if (!tile.first()) best = better(best, *carried);
      if (tile.last()) y.data()[dot(at, strides.begin())] = best.index;
      if (carried != nullptr) *carried++ = best;
    });
  }

 private:
  Ranked better(const Ranked& a, const Ranked& b) const {
    return (a.key != b.key ? a.key > b.key : (a.index > b.index) == takes_last_) ? a : b;
  }

  int axis_;
  ReducedAxes reduced_;
  int64_t flip_;
  bool takes_last_;
  Ranked (*best_of_)(const void*, int64_t, int64_t, int64_t);
};

template <bool greatest>
struct ArgExtreme : Arg {
  static constexpr Id id{"", greatest ? "ArgMax" : "ArgMin"};

  explicit ArgExtreme(const Node& node) : Arg(node, greatest ? 0 : ~int64_t{0}) {}
};

// The slices of the axis stream through a heap of the best k so far, whose root is the worst.
class TopK {
 public:
  static constexpr Id id{"", "TopK"};
  static constexpr const char* examples[] = {
      "f32[3,200], i64[1] = {5}; @outputs=2",
      "i32[30,4], i64[1] = {12}; axis=0 largest=0 @outputs=2", "f32[2,9]; k=9 @opset=9 @outputs=2"};
  static constexpr Kernel f32{};

  explicit TopK(const Node& node)
      : x_(node.input(0)),
        axis_(x_.axis(node.attribute<int64_t>("axis", -1))),
        reduced_(node, {axis_}),
        flip_(node.attribute("largest", true) ? 0 : ~int64_t{0}) {
    reduced_.keeps = true;
    const IndexList k = required_list(node, "k", 1);
    require(k.size() == 1 && k[0] >= 0 && k[0] <= x_.dim(axis_), "k must be one value from 0 to ",
            x_.dim(axis_));
    k_ = k[0];
    visit_dtype(x_.dtype(), [&]<class T>(T) {
      load_ = [](const void* x, int64_t at) { return key_of(static_cast<const T*>(x)[at]); };
      store_ = [](void* y, int64_t at, int64_t key) { static_cast<T*>(y)[at] = value_of<T>(key); };
    });
  }

  void shape(Shapes& outputs) const {
    Dims shape = x_.shape();
    shape[axis_] = k_;
    outputs.set(0, x_.dtype(), shape);
    outputs.set(1, DType::i64, shape);
  }
  void quantization(Roles& roles) const { roles.activation(0).same_scale(0); }
  void dataflow(Dataflow& flow) const {
    reduced_.add_pass(flow)
        .writes(1, reduced_.output_maps())
        .accumulate<int64_t>(Merge::never, 2 * k_);
  }
  void scratch(Scratch& scratch) const {
    scratch.add<Ranked>(reduced_.is_whole(scratch.extents()) ? k_ : 0);
  }

  void run(const Tile& tile) const {
    if (k_ == 0) return;
    const lamina_view x = tile.input<std::byte>().abi();
    const bool carries = tile.accumulators<Ranked>() != nullptr;
    Ranked* heap = carries ? tile.accumulators<Ranked>() : tile.scratch<Ranked>();
    for_each_index(reduced_.points(tile.extents()), [&](const Dims& at) {
      const int64_t first = dot(at, x.stride);
      for (int64_t i = 0; i < x.extent[axis_]; ++i) {
        offer(heap, {load_(x.data, first + i * x.stride[axis_]) ^ flip_, x.origin[axis_] + i});
      }
      if (tile.last()) write(heap, at, tile);
      if (carries) heap += k_;
    });
  }
  void run_int8(const Tile& tile) const { run(tile); }
  void run_int16(const Tile& tile) const { run(tile); }

 private:
  static bool precedes(const Ranked& a, const Ranked& b) {
    return a.key != b.key ? a.key > b.key : a.index < b.index;
  }

  void offer(Ranked* heap, const Ranked& next) const {
    const int64_t size = std::min(next.index + 1, k_);
    if (next.index >= k_) {
      if (next.key <= heap->key) return;
      std::pop_heap(heap, heap + size, precedes);
    }
    heap[size - 1] = next;
    std::push_heap(heap, heap + size, precedes);
  }

  void write(Ranked* heap, const Dims& at, const Tile& tile) const {
    std::sort_heap(heap, heap + k_, precedes);
    if (tile.has_output(0)) {
      const lamina_view y = untyped_output(tile, x_.dtype());
      for (int64_t i = 0; i < k_; ++i) {
        store_(y.data, dot(at, y.stride) + i * y.stride[axis_], heap[i].key ^ flip_);
      }
    }
    if (!tile.has_output(1)) return;
    const View<int64_t> indices = tile.output<int64_t>(1);
    for (int64_t i = 0; i < k_; ++i) (&indices(at))[i * indices.stride(axis_)] = heap[i].index;
  }

  Tensor x_;
  int axis_;
  ReducedAxes reduced_;
  int64_t flip_;
  int64_t k_ = 0;
  int64_t (*load_)(const void*, int64_t) = nullptr;
  void (*store_)(void*, int64_t, int64_t) = nullptr;
};

}  // namespace

LAMINA_REGISTER(ArgExtreme<true>, ArgExtreme<false>, TopK)

}  // namespace lamina::reduce
