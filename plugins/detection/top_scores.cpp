// The first half of decoding a detector: finding the few anchors that may hold an object.
//
// Nearly all of a head describes background. So the threshold is turned into a bound on the stored
// values, and an anchor costs only comparisons with that bound unless it passes. The bound errs on
// the low side, and the exact score decides.
#include "head_values.hpp"
#include "lamina/kernels/suppression.hpp"
#include "lamina/untyped.hpp"

namespace lamina::detection {
namespace {

// The best candidates so far, as a heap whose root is the worst. The size is kept in the same
// memory, so that it passes from one slice of the reduction to the next.
class BestCandidates {
 public:
  BestCandidates(Candidate* memory, int64_t capacity)
      : size_(memory->index), heap_(memory + 1), capacity_(capacity) {}

  void clear() { size_ = 0; }
  bool is_full() const { return size_ == capacity_; }
  float worst() const { return heap_->score; }
  void offer(const Candidate& next) {
    if (is_full()) {
      if (!(next < *heap_)) return;
      std::pop_heap(heap_, heap_ + size_--);
    }
    heap_[size_++] = next;
    std::push_heap(heap_, heap_ + size_);
  }
  std::span<const Candidate> sort() {
    std::sort_heap(heap_, heap_ + size_);
    return {heap_, heap_ + size_};
  }

 private:
  int32_t& size_;
  Candidate* heap_;
  int64_t capacity_;
};

// The greatest T that is at most `bound`, or the lowest T.
template <class T>
T rounded_down(double bound) {
  if constexpr (std::is_floating_point_v<T>) bound -= 1e-6 * std::abs(bound);
  constexpr double lowest = std::numeric_limits<T>::lowest(), most = std::numeric_limits<T>::max();
  if (!(bound > lowest)) return std::numeric_limits<T>::lowest();
  return static_cast<T>(std::min(std::is_integral_v<T> ? std::floor(bound) : bound, most));
}

// This has no early exit, so that the compiler vectorises it.
template <class T>
bool any_reaches(const T* values, int64_t count, int64_t stride, T bound) {
  std::conditional_t<std::is_integral_v<T>, T, int32_t> any = 0;
  if (stride == 1) {
    for (int64_t i = 0; i < count; ++i) any |= values[i] >= bound;
  } else {
    for (int64_t i = 0; i < count; ++i) any |= values[i * stride] >= bound;
  }
  return any != 0;
}

// Input 0 has the classes' scores of one grid, as [rows, columns, anchors, classes], and the
// optional input 1 has each anchor's objectness, which multiplies them. The outputs list the
// `top_k` best scores above `threshold`, the best first, and the row-major index of each in input
// 0. The rest of the lists is 0 and -1.
class TopScores {
 public:
  static constexpr Id id{"lamina", "TopScores"};
  static constexpr Kernel f32{};
  static constexpr const char* examples[] = {
      "f32[5,7,3,6] in -6..2, f32[5,7,3,1] in -3..3; activation=\"sigmoid\" "
      "objectness_activation=\"sigmoid\" threshold=0.3 top_k=20 @outputs=2",
      "f32[1,150,1,5] in -3..3; activation=\"softmax\" background=0 multi_label=1 threshold=0.2 "
      "top_k=400 @outputs=2",
      "f32[4,4,1,3] in 0..1; threshold=0.5 top_k=9 @outputs=2",
      "i16[3,9,2,4] in -9..3; activation=\"sigmoid\" multi_label=1 threshold=0.4 top_k=9 "
      "@outputs=2"};

  explicit TopScores(const Node& node)
      : scores_(node.input(0)),
        shape_(node.input(0).shape()),
        activation_(Activation{named_choice(node, "activation", {"none", "sigmoid", "softmax"})}),
        objectness_activation_(
            Activation{named_choice(node, "objectness_activation", {"none", "sigmoid"})}),
        is_multi_label_(node.attribute("multi_label", false)),
        threshold_(node.attribute<float>("threshold")),
        background_(node.attribute("background", int64_t{-1})),
        first_(background_ == 0 ? 1 : 0),
        end_(background_ > 0 ? background_ : shape_[3]),
        capacity_(std::min(node.attribute<int64_t>("top_k"),
                           shape_.product() / (is_multi_label_ ? 1 : shape_[3]))) {
    require(capacity_ > 0, "top_k must be above 0");
    require(threshold_ >= 0 && threshold_ <= 1, "threshold must be from 0 to 1");
    require(
        (background_ == -1 || background_ == 0 || background_ == shape_[3] - 1) && first_ < end_,
        "background must be the first or the last of several classes, or -1");
    if (!node.has_input(1)) return;
    objectness_ = HeadValues(node.input(1));
    require(node.input(1).shape() == Dims{shape_[0], shape_[1], shape_[2], 1}, "the objectness ",
            node.input(1).shape(), " does not match the scores ", shape_);
  }

  void shape(Shapes& outputs) const {
    outputs.set(0, DType::f32, {capacity_});
    outputs.set(1, DType::i32, {capacity_});
  }
  void dataflow(Dataflow& flow) const {
    const AxisMaps cells{same(0), same(1), whole(), whole()};
    Pass& scan = flow.pass(shape_.slice(0, 2)).reduction(0).reduction(1);
    scan.reads(0, cells).reads(1, cells).writes(0).writes(1);
    scan.accumulate<int64_t>(Merge::never, capacity_ + 1);
  }
  void scratch(Scratch& scratch) const {
    scratch.add<Candidate>(scratch.extents() == shape_.slice(0, 2) ? capacity_ + 1 : 0);
  }

  void run(const Tile& tile) const {
    Candidate* carried = tile.accumulators<Candidate>();
    BestCandidates best(carried != nullptr ? carried : tile.scratch<Candidate>(), capacity_);
    if (tile.first()) best.clear();
    visit_head_type(scores_.dtype(), [&]<class T>(T) { scan<T>(tile, best); });
    if (!tile.last()) return;

    const std::span<const Candidate> found = best.sort();
    const View<float> scores = tile.output(0);
    const View<int32_t> indices = tile.output<int32_t>(1);
    for (int64_t i = 0; i < capacity_; ++i) {
      const Candidate entry = i < std::ssize(found) ? found[i] : Candidate{0, -1};
      scores(i) = entry.score;
      indices(i) = entry.index;
    }
  }

 private:
  enum class Activation { none, sigmoid, softmax };
  static constexpr int64_t block = 64;  // The cells of a row that are tested together.

  // No stored value below these can give a score of `least` or more. Under a softmax, `scores`
  // counts from the value of any other class.
  struct Bounds {
    double scores, objectness;
  };
  Bounds bounds_for(float least) const {
    const double low = least * (1 - 1e-5);  // This leaves room for the rounding of a score.
    const auto before = [&](Activation activation) {
      return activation == Activation::none ? low : elementary::log(low / (1 - low)) - 1e-4;
    };
    return {activation_ == Activation::softmax ? scores_.in_steps(elementary::log(low) - 1e-4)
                                               : scores_.as_stored(before(activation_)),
            objectness_.as_stored(before(objectness_activation_))};
  }

  static float probability(float value, Activation activation) {
    return activation == Activation::none ? std::clamp(value, 0.0F, 1.0F) : exact_sigmoid(value);
  }

  template <class T>
  void scan(const Tile& tile, BestCandidates& best) const {
    const View<const T> x = tile.input<T>(0);
    const lamina_view* objectness = tile.has_input(1) ? &input_of(tile, 1) : nullptr;
    const bool is_planar = x.stride(1) == 1 && activation_ != Activation::softmax;
    float least = threshold_;
    Bounds bounds = bounds_for(least);
    const Dims blocks{x.extent(0), ceil_div(x.extent(1), block), x.extent(2)};
    for_each_index(blocks, [&](const Dims& at) {
      if (best.is_full() && best.worst() > least) bounds = bounds_for(least = best.worst());
      const int64_t row = at[0], left = at[1] * block, anchor = at[2];
      const int64_t count = std::min(block, x.extent(1) - left);
      const T fixed_bound = rounded_down<T>(bounds.scores);

      // Where each class has a plane of its own, the vectors run along the cells.
      uint8_t passes[block] = {};
      for (int64_t c = first_; is_planar && c < end_; ++c) {
        const T* plane = &x(row, left, anchor, c);
        for (int64_t i = 0; i < count; ++i) passes[i] |= plane[i] >= fixed_bound;
      }
      for (int64_t column = left; column < left + count; ++column) {
        if (is_planar && passes[column - left] == 0) continue;
        float object = 0;
        if (objectness != nullptr) {
          object = objectness_.stored(*objectness, dot({row, column, anchor}, objectness->stride));
          if (!(object >= bounds.objectness)) continue;
        }
        const Row<const T> classes{&x(row, column, anchor), x.stride(3)};
        const T bound =
            activation_ == Activation::softmax
                ? rounded_down<T>(classes[std::max<int64_t>(background_, 0)] + bounds.scores)
                : fixed_bound;
        if (!any_reaches(&classes[first_], end_ - first_, x.stride(3), bound)) continue;
        const int64_t cell = (x.origin(0) + row) * shape_[1] + x.origin(1) + column;
        const float factor =
            objectness ? probability(objectness_.real(object), objectness_activation_) : 1;
        offer(classes, bound, factor, (cell * shape_[2] + anchor) * shape_[3], best);
      }
    });
  }

  // Offers an anchor's best class, or with multi_label each class that reaches the bound.
  template <class T>
  void offer(const Row<const T>& classes, T bound, float factor, int64_t first_index,
             BestCandidates& best) const {
    const auto real = [&](int64_t c) -> double { return scores_.real(classes[c]); };
    double highest = -elementary::infinite, sum = 0;
    if (activation_ == Activation::softmax) {
      for (int64_t c = 0; c < shape_[3]; ++c) highest = std::max(highest, real(c));
      for (int64_t c = 0; c < shape_[3]; ++c) sum += elementary::exp(real(c) - highest);
    }
    const auto offer_class = [&](int64_t c) {
      const float score =
          factor * (activation_ == Activation::softmax
                        ? static_cast<float>(elementary::exp(real(c) - highest) / sum)
                        : probability(scores_.real(classes[c]), activation_));
      if (score > threshold_) best.offer({score, static_cast<int32_t>(first_index + c)});
    };
    int64_t leader = -1;
    for (int64_t c = first_; c < end_; ++c) {
      if (!(classes[c] >= bound)) continue;
      if (is_multi_label_) offer_class(c);
      if (leader < 0 || classes[c] > classes[leader]) leader = c;
    }
    if (!is_multi_label_) offer_class(leader);
  }

  HeadValues scores_, objectness_;
  Dims shape_;
  Activation activation_, objectness_activation_;
  bool is_multi_label_;
  float threshold_;
  int64_t background_, first_, end_;  // The classes from first_ to end_ are those of objects.
  int64_t capacity_;
};

}  // namespace

LAMINA_REGISTER(TopScores)

}  // namespace lamina::detection
