// Layers with one fault each, unless a comment says otherwise. They share a library only to be
// quick to build.
#include <cstdlib>
#include <vector>

#include "sound_layers.hpp"

namespace lamina::testing {
namespace {

#define BROKEN(Name, Sound, ...)           \
  struct Name : Sound {                    \
    using Base = Sound;                    \
    using Base::Base;                      \
    static constexpr Id id{"test", #Name}; \
    __VA_ARGS__                            \
  };                                       \
  [[maybe_unused]] const bool has_##Name = detail::Library::instance().add<Name>()

// clang-format off
BROKEN(Crashes, Twice, void run(const Tile& tile) const { *static_cast<volatile int*>(tile.abi().accumulators) = 1; });
BROKEN(Hangs, Twice, void run(const Tile&) const { for (volatile bool on = true; on;) continue; });
BROKEN(Exits, Twice, void shape(Shapes&) const { std::exit(0); });
BROKEN(Throws, Twice, void traits(Traits&) const { throw std::logic_error("not thought through"); });
BROKEN(BadExample, Twice, static constexpr const char* examples[] = {"f32[9,x]"};);
BROKEN(WrongValue, Twice, static constexpr const char* examples[] = {"f32[1,2] = {1,2} -> f32[1,2] = {2,5}"};);
BROKEN(NegativeShape, Twice, void shape(Shapes& outputs) const { outputs.set(0, DType::f32, {-9, 11}); });
BROKEN(WrongRank, Twice, void dataflow(Dataflow& flow) const { flow.pass({9, 11}).reads(0, {same(0)}); });
BROKEN(NegativeScratch, Twice, void scratch(Scratch& scratch) const { scratch.add<float>(-1); });
BROKEN(SmallScratch, Twice, void scratch(Scratch& scratch) const { scratch.add<float>(scratch.extent(1) - 1); });
BROKEN(NegativeCost, Twice, Cost cost(int, const Dims&) const { return {-1}; });
BROKEN(NoRoles, Twice, void run_int8(const Tile&) const {});
BROKEN(FalseClamp, Twice,
  void traits(Traits& traits) const { traits.clamp(-5, 5); }
  void run(const Tile& tile) const {
    for_each_element([](float& y, float x) { y = x < -6 ? -6 : x > 6 ? 6 : x; }, tile.output(), tile.input());
  });
BROKEN(FalseAffine, Twice,
  void traits(Traits& traits) const { traits.affine(std::vector{2.0F}, std::vector{1.0F}, 0); });
BROKEN(FalseView, Twice, void traits(Traits& traits) const { traits.view(0, IndexMap().then(99, 1)); });
BROKEN(WritesPastTile, Twice,
  void run(const Tile& tile) const {
    Twice::run(tile);
    tile.output()(tile.extent(0) - 1, tile.extent(1)) = 1;
  });
BROKEN(WritesInput, Twice,
  void run(const Tile& tile) const {
    Twice::run(tile);
    const_cast<float&>(tile.input()(0, 0)) += 1;
  });
BROKEN(SkipsOutput, Twice,
  void run(const Tile& tile) const {
    for_each_element([](float& y, float x) { if (x > 0) y = x; }, tile.output(), tile.input());
  });
BROKEN(StaleScratch, Twice,
  void run(const Tile& tile) const {
    const float zero = tile.scratch<float>()[0];
    for_each_element([=](float& y, float x) { y = 2 * x + zero; }, tile.output(), tile.input());
  });
BROKEN(IgnoresStrides, Twice,
  void run(const Tile& tile) const {
    for (int64_t i = 0; i < tile.extent(0); ++i) {
      for (int64_t j = 0; j < tile.extent(1); ++j) {
        tile.output()(i, j) = 2 * tile.input().data()[i * tile.input().stride(0) + j];
      }
    }
  });
BROKEN(IgnoresOrigin, Twice,
  void run(const Tile& tile) const {
    for_each_index(tile.extents(), [&](const Dims& at) { tile.output()(at) = static_cast<float>(at[0]); });
  });
BROKEN(SharedBuffer, Twice,
  void run(const Tile& tile) const {
    static float row[11];
    through(row, tile);
  });
BROKEN(Allocates, Twice,
  void run(const Tile& tile) const { through(std::vector<float>(11).data(), tile); });
BROKEN(CountsCalls, Twice,
  mutable float calls = 0;
  void run(const Tile& tile) const {
    Twice::run(tile);
    tile.output()(0, 0) += calls++;
  });
BROKEN(PreparedDiffers, Twice,
  float error = 0;
  void prepare(Host&) { error = 0.1F; }
  void run(const Tile& tile) const {
    Twice::run(tile);
    tile.output()(0, 0) += error;
  });
BROKEN(NarrowWindow, Neighbours,
  void dataflow(Dataflow& flow) const { flow.pass(x.shape()).reads(0, {same(0)}).writes(0, {same(0)}); });
BROKEN(FalsePointwise, Neighbours, void traits(Traits& traits) const { traits.pointwise(); });
BROKEN(FalseInPlace, Neighbours, void traits(Traits& traits) const { traits.in_place(); });
BROKEN(StaleAccumulators, Product<Slip::stale_accumulators>);
BROKEN(EarlyBias, Product<Slip::early_bias>);
BROKEN(EarlyOutput, Product<Slip::early_output>);
BROKEN(ForgetsZeroPoint, Product<Slip::zero_point>);
BROKEN(ForgetsWeightZeroPoint, Product<Slip::weight_zero_point>);
BROKEN(Truncates, Product<Slip::truncation>);
BROKEN(ForgetsEpilogue, Product<Slip::no_epilogue>);
BROKEN(NeverQuantized, Product<Slip::none>,
  static constexpr const char* examples[] = {"f32[4,5], f32[3,5], f32[3]"};);
BROKEN(RefusesIntegers, Product<Slip::none>,
  explicit RefusesIntegers(const Node& described) : Base(described) {
    require(described.input(0).dtype() == DType::f32, "the input must be float32");
  });
// Its bias has no role, so it is neither linear nor given the integers that its int8 kernel takes.
BROKEN(FalseLinear, Product<Slip::none>,
  void quantization(Roles& roles) const { roles.activation(0).weight(1).linear(1); });
BROKEN(WaitsTooLate, Fetcher,
  void run(const Tile& tile) const {
    const int64_t ticket = start(tile);
    finish(tile);
    tile.wait(ticket);
  });
BROKEN(NeverWaits, Fetcher, void run(const Tile& tile) const { start(tile), finish(tile); });
BROKEN(FetchesOutside, Fetcher, void run(const Tile& tile) const { tile.wait(start(tile, 1)); });
using WrongScale = Difference<0, 1>;
using WrongZeroPoint = Difference<1, 0>;
BROKEN(OthersScale, WrongScale);
BROKEN(OthersZeroPoint, WrongZeroPoint);
BROKEN(OthersZeroPointIn16Bits, Difference<>,
  void run_int16(const Tile& tile) const { subtract<int16_t>(tile, 1, 0); });
BROKEN(CallsExp, Difference<>,
  void run_int8(const Tile& tile) const {
    [[maybe_unused]] volatile float unused = std::exp(node.output().scale());
    Base::run_int8(tile);
  });
// It calls libm, takes the wrong scale, and does not give what its example expects.
BROKEN(ThreeFaults, WrongScale,
  static constexpr const char* examples[] = {"input f32[3] = {1,2,4}, input f32[3] = {3,0,1} -> f32[3] = {4,2,5}"};
  void run_int8(const Tile& tile) const {
    [[maybe_unused]] volatile float unused = std::exp(node.output().scale());
    Base::run_int8(tile);
  });
BROKEN(CallsLibmByPointer, Twice,
  static constexpr Kernel f32{};
  double (*function)(double) = cbrt;
  void run(const Tile& tile) const {
    for_each_element([&](float& y, float x) { y = static_cast<float>(function(x)); }, tile.output(), tile.input());
  });
BROKEN(CachesLibm, Difference<>,
  void run_int8(const Tile& tile) const {
    [[maybe_unused]] static const volatile float once = std::erf(node.output().scale());
    Base::run_int8(tile);
  });
BROKEN(PreparesWithLibm, Twice,
  static constexpr Kernel f32{};
  float gain = 0;
  void prepare(Host&) { gain = std::tanh(static_cast<float>(node.input_count())); });
BROKEN(ReadsConstantFromNode, Difference<>,
  static constexpr const char* examples[] = {"f32[70], const f32[70]"};
  void run(const Tile& tile) const {
    const float* b = node.input(1).values<float>().data() + tile.begin(0);
    for (int64_t i = 0; i < tile.extent(0); ++i) tile.output()(i) = tile.input()(i) - b[i];
  });
BROKEN(CopiesConstant, Neighbours,
  static constexpr const char* examples[] = {"f32[40], const f32[40]"};
  std::vector<float> added;
  explicit CopiesConstant(const Node& described) : Base(described), added(described.input(1).floats()) {}
  void run(const Tile& tile) const {
    Base::run(tile);
    for (int64_t i = 0; i < tile.extent(0); ++i) tile.output()(i) += added[tile.begin(0) + i];
  });
BROKEN(MisspeltKernel, Twice,
  void quantization(Roles& roles) const { roles.activation(0); }
  void run_itn8(const Tile&) const {});
// clang-format on

struct NeverApplies : JoinTwice<4> {
  static constexpr const char* name = "never";
  static bool apply(const Node&, Editor&) { return false; }
};

}  // namespace

LAMINA_PLUGIN("broken", "1", Twice, Product<Slip::none>, JoinTwice<3>, NeverApplies)

}  // namespace lamina::testing
