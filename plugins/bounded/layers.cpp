// The three kernels that the rewrites of this plugin need beside the standard ones.
#include <cstring>

#include "lamina/plugin.hpp"
#include "lamina/untyped.hpp"

namespace lamina::bounded {
namespace {

// Ends the kernel of a source, whose output 1 repeats the real extent as a tensor.
void report_extent(const Tile& tile, int64_t count) {
  tile.set_real_extent(count);
  if (tile.has_output(1)) tile.output<int64_t>(1)() = count;
}

void require_count(const Tensor& count) {
  require(count.dtype() == DType::i64 && count.rank() == 0, "a count must be an int64 scalar");
}

struct NonZero {
  static constexpr Id id{"", "NonZero"};
  static constexpr const char* examples[] = {
      "bool[5,9]; @outputs=2", "input f32[4] = {0,2,0,-1} -> i64[1,4] = {1,3,0,0}", "i32[]"};
  static constexpr Kernel f32{};

  explicit NonZero(const Node& node) : x(node.input(0)) {}

  void shape(Shapes& outputs) const {
    outputs.set_bounded(0, DType::i64, {x.rank(), x.count()}, 1);
    outputs.set(1, DType::i64, {});
  }
  void dataflow(Dataflow& flow) const { flow.pass({}).reads(0).writes(0).writes(1); }
  Cost cost(int, const Dims&) const { return {x.count() * (x.rank() + 1)}; }

  void run(const Tile& tile) const {
    const View<int64_t> y = tile.output<int64_t>();
    for_each_element([](int64_t& index) { index = 0; }, y);
    int64_t count = 0;
    visit_dtype(x.dtype(), [&]<class T>(T) {
      // A caller's buffer may hold any byte where it means true.
      const View<const std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>> values(
          input_of(tile));
      for_each_index(values.extents(), [&](const Dims& at) {
        if (values(at) == 0) return;
        for (int axis = 0; axis < at.size(); ++axis) y(axis, count) = at[axis];
        ++count;
      });
    });
    report_extent(tile, count);
  }

  Tensor x;
};

// The indices 0 to count - 1, of at most `most`. Gathering by them gives a tensor that extent.
// Further inputs are counts that must be the same.
struct LeadingIndices {
  static constexpr Id id{"lamina", "LeadingIndices"};
  static constexpr const char* examples[] = {
      "input i64[] = {3}; most=5 @outputs=2 -> i64[5] = {0,1,2,0,0}",
      "input i64[] = {0}, input i64[] = {0}; most=4"};
  static constexpr Kernel f32{};

  explicit LeadingIndices(const Node& node)
      : most(node.attribute<int64_t>("most")), input_count(node.input_count()) {
    require(input_count > 0, "it needs a count");
    for (int i = 0; i < input_count; ++i) require_count(node.input(i));
  }

  void shape(Shapes& outputs) const {
    outputs.set_bounded(0, DType::i64, {most}, 0);
    outputs.set(1, DType::i64, {});
  }
  void dataflow(Dataflow& flow) const {
    Pass& pass = flow.pass({}).writes(0).writes(1);
    for (int i = 0; i < input_count; ++i) pass.reads(i);
  }
  Cost cost(int, const Dims&) const { return {most}; }

  void run(const Tile& tile) const {
    const int64_t count = tile.input<int64_t>()();
    require(count >= 0 && count <= most, "an extent is ", count, ", but was planned for 0 to ",
            most);
    for (int i = 1; i < input_count; ++i) {
      require(tile.input<int64_t>(i)() == count, "tensors that must be of one size have ", count,
              " and ", tile.input<int64_t>(i)(), " entries");
    }
    const View<int64_t> y = tile.output<int64_t>();
    for (int64_t i = 0; i < most; ++i) y(i) = i < count ? i : 0;
    report_extent(tile, count);
  }

  int64_t most;
  int input_count;
};

// Copies input 0, with input 2 in place of all entries from index `count` of an axis on. It has no
// quantized kernel, since the filling is often infinite, and no scale could hold that.
struct FillPadding {
  static constexpr Id id{"lamina", "FillPadding"};
  static constexpr const char* examples[] = {
      "f32[3,9,4], input i64[] = {5}, f32[] = {-7}; axis=1",
      "input i64[3] = {4,5,6}, input i64[] = {1}, i64[] = {9}; axis=0 -> i64[3] = {4,9,9}"};
  static constexpr Kernel f32{};

  explicit FillPadding(const Node& described)
      : node(described), axis(described.input(0).axis(described.attribute<int64_t>("axis"))) {
    require_count(node.input(1));
    require(node.input_count() == 3 && node.input(2).rank() == 0 &&
                node.input(2).dtype() == node.input(0).dtype(),
            "the filling must be a scalar of the input's type");
  }

  void shape(Shapes& outputs) const { outputs.set(0, node.input(0)); }
  void dataflow(Dataflow& flow) const { flow.elementwise(node); }

  void run(const Tile& tile) const {
    const DType dtype = node.input(0).dtype();
    const lamina_view &x = input_of(tile), &y = untyped_output(tile, dtype);
    const int64_t real = tile.input<int64_t>(1)();
    const auto width = static_cast<size_t>(size_of(dtype));
    for_each_index(tile.extents(), [&](const Dims& at) {
      const bool is_real = tile.begin(axis) + at[axis] < real;
      std::memcpy(element_at(y, dot(at, y.stride)),
                  is_real ? element_at(x, dot(at, x.stride)) : input_of(tile, 2).data, width);
    });
  }

  Node node;
  int axis;
};

}  // namespace

LAMINA_REGISTER(NonZero, LeadingIndices, FillPadding)

}  // namespace lamina::bounded
