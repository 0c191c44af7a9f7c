#include "core/tools/validator/validator.hpp"

#include <gmock/gmock.h>

#include "core/tools/examples/example.hpp"

namespace lamina::core::validator {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

CheckOptions options_for(const char* library, const std::string& layer = "", uint64_t seed = 1) {
  return {.library = library, .search = {.environment = false}, .layer = layer, .seed = seed};
}

struct Expectation {
  const char *layer, *hook, *problem, *fix;
};
void PrintTo(const Expectation& expectation, std::ostream* out) { *out << expectation.layer; }

constexpr Expectation faults[] = {
    {"Crashes", "kernel", "crashes: Segmentation fault", "gdb"},
    {"Exits", "shape", "ends the process", "throwing"},
    {"Throws", "traits", "not thought through", "decline"},
    {"BadExample", "examples", "column 7: expected a number", "check.md"},
    {"NeverQuantized", "examples", "int8, so that kernel was never run", "`const`"},
    {"RefusesIntegers", "quantization", "it offers int8, but", "exclude"},
    {"WrongValue", "kernel", "output 0 at [0, 1] is 4, not 5", "expected values"},
    {"NegativeShape", "shape", "negative dimension", "mend"},
    {"WrongRank", "dataflow", "maps 1 axes of input 0", "mend"},
    {"NegativeScratch", "scratch", "asked for -4 bytes", "mend"},
    {"SmallScratch", "scratch", "writes outside scratch buffer 0", "ask for as much"},
    {"NegativeCost", "cost", "negative count", "mend"},
    {"NoRoles", "quantization", "no quantization hook", "roles"},
    {"FalseClamp", "traits", "not a clamp", "claim"},
    {"FalseAffine", "traits", "not affine", "claim"},
    {"FalseView", "traits", "not the view", "claim"},
    {"WritesPastTile", "kernel", "writes outside its tile of output 0", "extents"},
    {"WritesInput", "kernel", "writes to input 0", "only its outputs"},
    {"SkipsOutput", "kernel", "leaves part of an output unwritten", "every element"},
    {"StaleScratch", "scratch", "scratch that it has not initialised", "before reading"},
    {"IgnoresStrides", "kernel", "depends on the strides", "own strides"},
    {"IgnoresOrigin", "dataflow", "tiles give another result", "origin"},
    {"SharedBuffer", "kernel", "another thread", "static"},
    {"CountsCalls", "kernel", "two runs on the same input differ", "state"},
    {"PreparedDiffers", "prepare", "not the portable kernel's", "round"},
    {"NarrowWindow", "dataflow", "reads outside the declared region", "declare a map"},
    {"FalsePointwise", "traits", "not pointwise", "claim"},
    {"FalseInPlace", "traits", "not in-place", "drop"},
    {"StaleAccumulators", "kernel", "accumulators that it has not initialised", "`first`"},
    {"EarlyBias", "dataflow", "merging two runs", "last slice"},
    {"EarlyOutput", "kernel", "writes to output 0", "`last`"},
    {"ForgetsZeroPoint", "kernel", "int8 kernel does not compute what the f32", "zero point"},
    {"ForgetsWeightZeroPoint", "kernel", "where the weights have zero points", "weight.zero_point"},
    {"Truncates", "kernel", "int8 kernel is biased", "round to nearest"},
    {"ForgetsEpilogue", "traits", "does not apply the epilogue", "apply_epilogue"},
    {"WaitsTooLate", "kernel", "before waiting", "ticket"},
    {"NeverWaits", "kernel", "without having waited", "ticket"},
    {"FetchesOutside", "kernel", "leaves axis 0 of input 0", "mend"},
    {"OthersScale", "kernel", "int8 kernel does not compute what the f32", "each operand's"},
    {"OthersZeroPoint", "kernel", "int8 kernel does not compute what the f32", "each operand's"},
    {"OthersZeroPointIn16Bits", "kernel", "int16 kernel does not compute", "each operand's"},
    {"CallsExp", "kernel", "calls expf(), whose bits differ", "Kernel int8{.exact = false}"},
    {"CallsLibmByPointer", "kernel", "calls cbrt()", "Kernel f32{.exact = false}"},
    {"CachesLibm", "kernel", "calls erff()", "elementary.hpp"},
    {"PreparesWithLibm", "prepare", "calls tanhf()", "`constants` hook"},
    {"ReadsConstantFromNode", "dataflow", "input 1 from the node", "tile.input(1)"},
    {"CopiesConstant", "dataflow", "no transfer brings", "reads(1, ...)"},
    {"MisspeltKernel", "quantization", "no quantized kernel", "run_int8"},
    {"join", "rewrite", "changes the result", "match only"},
    {"never", "rewrite", "does not apply to its own example", "pattern"},
#ifndef LAMINA_SANITIZED  // A sanitizer brings a heap of its own.
    {"Allocates", "kernel", "allocates memory", "scratch hook"},
#endif
};

class BrokenLayer : public ::testing::TestWithParam<Expectation> {};

TEST_P(BrokenLayer, IsCaughtWithEverySeed) {
  for (uint64_t seed = 1; seed <= 5; ++seed) {
    const CheckOptions options = options_for(BROKEN_PLUGIN, GetParam().layer, seed);
    const CheckReport report = check_plugin(options);
    SCOPED_TRACE(to_text(options, report));
    ASSERT_EQ(report.findings.size(), 1);
    ASSERT_EQ(report.findings[0].hook, GetParam().hook);
    ASSERT_THAT(report.findings[0].problem, HasSubstr(GetParam().problem));
    ASSERT_THAT(report.findings[0].fix, HasSubstr(GetParam().fix));
  }
}

INSTANTIATE_TEST_SUITE_P(Validator, BrokenLayer, ::testing::ValuesIn(faults),
                         ::testing::PrintToStringParamName());

TEST(Validator, LetsNoFindingHideAnother) {
  const auto problems_of = [](const char* layer) {
    const CheckReport report = check_plugin(options_for(BROKEN_PLUGIN, layer));
    EXPECT_EQ(report.nodes, 1);
    std::vector<std::string> problems;
    for (const Finding& finding : report.findings) problems.push_back(finding.problem);
    return problems;
  };
  EXPECT_THAT(problems_of("ThreeFaults"),
              ElementsAre(HasSubstr("calls expf()"), HasSubstr("int8 kernel does not compute"),
                          HasSubstr("not the expected one")));
  EXPECT_THAT(problems_of("FalseLinear"),
              ElementsAre(HasSubstr("not linear"), HasSubstr("takes it as int32")));
}

TEST(Validator, PassesTheLayersThatTheBrokenOnesComeFrom) {
  for (uint64_t seed = 1; seed <= 5; ++seed) {
    const CheckOptions options = options_for(SOUND_PLUGIN, "", seed);
    const CheckReport report = check_plugin(options);
    EXPECT_TRUE(report.findings.empty()) << to_text(options, report);
    EXPECT_EQ(report.nodes, 13);
  }
}

TEST(Validator, SaysWhichRewritesItCouldNotCompare) {
  const CheckOptions options = options_for(SOUND_PLUGIN);
  const CheckReport report = check_plugin(options);
  ASSERT_EQ(report.omissions.size(), 2);
  EXPECT_EQ(report.omissions[0].layer, "uncompared");
  EXPECT_THAT(report.omissions[0].what, HasSubstr("not compared"));
  EXPECT_THAT(report.omissions[0].remedy, HasSubstr("->"));
  EXPECT_EQ(report.omissions[1].layer, "untried");
  EXPECT_THAT(to_text(options, report), ::testing::Not(HasSubstr("passed")));

  const CheckOptions compared = options_for(SOUND_PLUGIN, "compared");
  EXPECT_THAT(to_text(compared, check_plugin(compared)), HasSubstr(" passed "));
}

TEST(Validator, GoesOnAfterCrashesAndHangsAndReplaysEachFinding) {
  CheckOptions options = options_for(BROKEN_PLUGIN, "", 7);
  options.timeout_seconds = 2;
  const CheckReport all = check_plugin(options);
  // Hangs, FalseLinear and ThreeFaults are not in the table.
  ASSERT_EQ(all.findings.size(), std::size(faults) + 1 + 2 + 3);
  for (const Finding& finding : all.findings) {
    if (finding.layer == "test::Hangs") {
      EXPECT_THAT(finding.problem, HasSubstr("hangs"));
      continue;
    }
    options.layer = finding.layer;
    options.example = finding.example;
    const auto is_same = [&](const Finding& again) {
      return again.problem == finding.problem && again.circumstances == finding.circumstances;
    };
    EXPECT_EQ(std::ranges::count_if(check_plugin(options).findings, is_same), 1) << finding.layer;
  }
}

TEST(Validator, DoesNotPassWhenNothingWasChecked) {
  const CheckReport report = check_plugin(options_for(SOUND_PLUGIN, "Thrice"));
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_THAT(report.findings[0].problem, HasSubstr("nothing was checked"));
}

Example parse(const char* line) {
  static const Registry none({.builtin = false, .environment = false});
  Random random(1);
  return parse_example(line, {"example"}, none, random);
}

TEST(Example, HasInputsAttributesAndOutputs) {
  const Example example = parse(
      "f32[2,30] in 1..2, none, const u8[], i64[2] = {-9223372036854775807, 1}, input f32[1] = {3};"
      " pads=[1,2] alpha=1.0 mode=\"a \\\"b\" @outputs=2 @opset=11 -> bool[1] = {true}");
  const Specimen& made = example.specimen;
  EXPECT_EQ(made.input(0).shape, (Dims{2, 30}));
  EXPECT_THAT(made.input(0).to_vector<float>(), ::testing::Each(::testing::FloatNear(1.5, 0.5)));
  EXPECT_EQ(made.node.inputs[1], no_tensor);
  EXPECT_TRUE(made.graph[made.node.inputs[2]].is_constant());
  EXPECT_THAT(made.input(3).to_vector<int64_t>(), ElementsAre(-9223372036854775807, 1));
  EXPECT_FALSE(made.graph[made.node.inputs[4]].is_constant());
  EXPECT_THAT(std::get<Attribute::Ints>(made.node.attributes[0].value), ElementsAre(1, 2));
  EXPECT_THAT(std::get<Attribute::Floats>(made.node.attributes[1].value), ElementsAre(1));
  EXPECT_THAT(std::get<Attribute::Strings>(made.node.attributes[2].value), ElementsAre("a \"b"));
  EXPECT_EQ(made.node.outputs.size(), 2);
  EXPECT_EQ(made.node.opset, 11);
  EXPECT_EQ(example.expected.at(0).dtype, DType::boolean);
}

TEST(Example, MayBeAPatternThatUsesAnInputTwice) {
  const Specimen made = parse("f32[3], a.b::C($0; k=1)").specimen;
  const Node& before = made.graph.nodes.at(0);
  EXPECT_EQ(before.op(), "a.b::C");
  EXPECT_THAT(made.node.inputs, ElementsAre(before.inputs.at(0), before.outputs.at(0)));
}

TEST(Example, WithAMistakeIsRefused) {
  for (const char* line : {"f32", "f32[2", "f16[2]", "f32[-1]", "f32[2] = {1}", "f32[2]; k", "$0",
                           "f32[2]; k=\"x", "f32[2]; @output=1", "A(f32[2]", "f32[2])",
                           "f32[2] -> f32[2]", "f32[1,1,1,1,1,1,1,1,1]", "f32[99999999999999]"}) {
    EXPECT_THROW(parse(line), Fault) << line;
  }
}

}  // namespace
}  // namespace lamina::core::validator
