#include <optional>

#include "lamina/index_lists.hpp"
#include "lamina/plugin.hpp"
#include "lamina/untyped.hpp"

namespace lamina::reduce {
namespace {

// The summed axis is sequential: each slice passes its totals on to the next. In reverse, the
// iteration space counts that axis from its end. If the axis is known only at run time, the layer
// runs as one tile.
class CumSum {
 public:
  static constexpr Id id{"", "CumSum"};
  static constexpr const char* examples[] = {"f32[3,40,2], i32[] = {1}",
                                             "i64[30,3], i64[] = {-2}; reverse=1 exclusive=1",
                                             "f32[4,5], i32[] in 0..1; reverse=1"};
  static constexpr Kernel f32{};

  explicit CumSum(const Node& node)
      : x_(node.input(0)),
        exclusive_(node.attribute("exclusive", false)),
        reverse_(node.attribute("reverse", false)) {
    const Tensor axis = node.input(1);
    require(is_index_type(axis.dtype()) && axis.count() == 1, "axis must be one int32 or int64");
    require(size_of(x_.dtype()) >= 4, "the input cannot be ", x_.dtype());
    if (axis.is_constant()) axis_ = x_.axis(axis.ints()[0]);
  }

  void shape(Shapes& outputs) const { outputs.set(0, x_); }

  void dataflow(Dataflow& flow) const {
    if (!axis_) {
      flow.pass({}).reads(0).reads(1).writes(0);
      return;
    }
    AxisMaps maps = same_axes(x_.rank());
    if (reverse_) maps[*axis_] = callback(*axis_);
    Pass& pass = flow.pass(x_.shape()).sequential(*axis_).reads(0, maps).writes(0, maps);
    visit_sums([&]<class T>(T) { pass.accumulate<T>(Merge::never); });
  }
  Range range(const RangeQuery& query) const {
    const int64_t extent = x_.dim(query.operand_axis);
    return {extent - query.tile.end, extent - query.tile.begin};
  }

  void run(const Tile& tile) const {
    visit_sums([&]<class T>(T) { sum<T>(tile, axis_ ? *axis_ : given_axis(tile)); });
  }

 private:
  // Integers are summed as unsigned ones, which may wrap.
  template <class Visit>
  void visit_sums(Visit visit) const {
    if (x_.dtype() == DType::f32) return visit(float{});
    if (x_.dtype() == DType::f64) return visit(double{});
    size_of(x_.dtype()) == 4 ? visit(uint32_t{}) : visit(uint64_t{});
  }

  int given_axis(const Tile& tile) const {
    const bool is_wide = tile.input<std::byte>(1).abi().dtype == LAMINA_I64;
    return x_.axis(is_wide ? tile.input<int64_t>(1)() : tile.input<int32_t>(1)());
  }

  template <class T>
  void sum(const Tile& tile, int axis) const {
    const View<const T> x(tile.input<std::byte>().abi());
    const View<T> y(untyped_output(tile, x_.dtype()));
    const int64_t count = x.extent(axis);
    Dims lanes = x.extents();
    lanes[axis] = 1;
    T* carried = tile.accumulators<T>();
    for_each_index(lanes, [&](const Dims& lane) {
      const Row<const T> in{&x(lane), x.stride(axis)};
      const Row<T> out{&y(lane), y.stride(axis)};
      T total = tile.first() ? 0 : *carried;
      for (int64_t step = 0; step < count; ++step) {
        const int64_t i = reverse_ ? count - 1 - step : step;
        const T next = total + in[i];
        out[i] = exclusive_ ? total : next;
        total = next;
      }
      if (carried != nullptr) *carried++ = total;
    });
  }

  Tensor x_;
  bool exclusive_, reverse_;
  std::optional<int> axis_;
};

}  // namespace

LAMINA_REGISTER(CumSum)

}  // namespace lamina::reduce
