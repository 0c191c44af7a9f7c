// What a vendor's target file can say beyond memories and rates: units, alignment and `runs`.
#include <gmock/gmock.h>

#include <mutex>
#include <set>
#include <thread>

#include "core/compiler/schedule/schedule.hpp"
#include "core/planning/transfer.hpp"
#include "core/simulator/simulator.hpp"
#include "lamina/refusal.hpp"
#include "tests/core/compiler/schedule/networks.hpp"

namespace lamina::testing {
namespace {

using namespace core;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Target vendor_target(const std::string& keys, int64_t bytes = 24 << 10) {
  return parse_target(text("name: vendor\nclock_mhz: 500\nmacs_per_cycle: {int8: 16}\nmemories:\n"
                           "  - {name: l2, size: ",
                           bytes,
                           ", bytes_per_cycle: 32}\n"
                           "  - {name: ddr, size: 512MiB, bytes_per_cycle: 16}\n",
                           keys),
                      "vendor.yaml");
}

Artifact reloaded(const Artifact& artifact) {
  const std::string bytes = serialize(artifact);
  return deserialize(Blob::copy_of(bytes.data(), std::ssize(bytes)), "net.lam");
}

// A port with a thread for each unit. It notes which bits its descriptors' numbers have.
struct ThreadedDevice {
  lamina_port port() {
    lamina_port port{sizeof port, this};
    port.memory = port.unit_memory = [](void* self, int32_t, int64_t bytes) -> void* {
      return static_cast<ThreadedDevice*>(self)->memories.emplace_back(Blob::zeros(bytes)).data();
    };
    port.start = [](void* self, int32_t channel, const lamina_transfer* transfer, int64_t* ticket,
                    lamina_error*) -> lamina_status {
      static_cast<ThreadedDevice*>(self)->note(channel, *transfer);
      perform(*transfer);
      *ticket = 0;
      return LAMINA_OK;
    };
    port.wait = [](void*, int32_t, int64_t, lamina_error*) -> lamina_status { return LAMINA_OK; };
    port.parallel = [](void*, int32_t workers, void (*work)(void*, int32_t), void* argument) {
      std::vector<std::jthread> threads;
      threads.reserve(workers);
      for (int32_t worker = 0; worker < workers; ++worker)
        threads.emplace_back(work, argument, worker);
    };
    return port;
  }

  void note(int channel, const lamina_transfer& transfer) {
    const std::lock_guard lock(mutex);
    channels.insert(channel);
    bits |= reinterpret_cast<uintptr_t>(transfer.source) |
            reinterpret_cast<uintptr_t>(transfer.destination) | transfer.count[0];
    for (int i = 1; i < transfer.dimensions; ++i)
      bits |= transfer.source_pitch[i] | transfer.destination_pitch[i];
  }

  std::vector<Blob> memories;
  std::mutex mutex;
  std::set<int> channels;
  uint64_t bits = 0;
};

std::vector<Array> run_on(const lamina_port& port, const Artifact& artifact,
                          const GraphBuilder& net) {
  const auto model =
      std::make_shared<const Model>(artifact, builtin_registry(), Model::Kernels::portable);
  return Context(model, port).run(net.inputs);
}

void expect_bits_on_devices(const Artifact& artifact, const GraphBuilder& net, int multiple = 1) {
  const std::vector<Array> expected = run_reference(artifact.graph, net.inputs);
  EXPECT_TRUE(Simulator(artifact, builtin_registry()).run(net.inputs) == expected);
  ThreadedDevice device;
  EXPECT_TRUE(run_on(device.port(), artifact, net) == expected);
  EXPECT_EQ(device.bits % multiple, 0);
}

GraphBuilder two_convolutions() {
  GraphBuilder net;
  const TensorId x = net.input(random_array(DType::f32, {1, 16, 40, 40}, -1, 1, 1));
  net.output(add_conv(net, net.add("Softmax", {add_conv(net, x, 48, 3)}), 16, 3));
  return net;
}

class VendorNetwork : public ::testing::TestWithParam<unsigned> {};

TEST_P(VendorNetwork, HasTheReferenceBitsWithAnyUnitsAndAlignment) {
  const unsigned seed = GetParam(), multiple = 1U << seed % 7;
  const GraphBuilder net = random_network(seed);
  const Target target = vendor_target(
      text("units: ", 1 + seed % 4, "\nsync_cycles: 50\ndma: {alignment: ", multiple,
           ", dimensions: ", 1 + seed % 3, "}\n", seed % 5 == 0 ? "runs: {layers: [Conv]}" : ""));
  expect_bits_on_devices(reloaded(compiled(net, target)), net, static_cast<int>(multiple));
}
INSTANTIATE_TEST_SUITE_P(Seeds, VendorNetwork, ::testing::Range(0U, 42U));

TEST(Units, ShareWorkThatIsBoundByComputing) {
  const GraphBuilder net = two_convolutions();
  const Artifact four = compiled(net, vendor_target("units: 4\ndma: {channels: 2}"));
  const double speedup = simulate(compiled(net, vendor_target("")), builtin_registry()).cycles /
                         simulate(four, builtin_registry()).cycles;
  EXPECT_GT(speedup, 3.3);
  EXPECT_LT(speedup, 4.1);
  ThreadedDevice device;
  run_on(device.port(), four, net);
  EXPECT_THAT(device.channels, ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST(Units, ShareTheBus) {
  GraphBuilder net;
  net.output(net.add("Relu", {net.input(Array::zeros(DType::f32, {1 << 18}))}));
  const Target target = vendor_target("units: 4\nvector_bytes: 4096\ntile_cycles: 0");
  const Prediction prediction =
      simulate(schedule(net.graph, builtin_registry(), target), builtin_registry());
  EXPECT_GE(prediction.ddr_bytes, 2 << 20);
  EXPECT_GE(prediction.cycles, static_cast<double>(prediction.ddr_bytes) / 16);
}

GraphBuilder one_long_sum() {
  GraphBuilder net;
  const TensorId x = net.input(random_array(DType::f32, {1, 20000, 1, 1}, -1, 1, 1));
  net.output(add_conv(net, x, 1, 1));
  return net;
}

TEST(Units, MergeAReductionThatHasOneResult) {
  const GraphBuilder net = one_long_sum();
  const Artifact artifact =
      reloaded(compiled(net, vendor_target("units: 3\nsync_cycles: 0", 4096)));
  const std::vector<Group>& groups = artifact.program.plan.groups;
  const auto merged = std::ranges::find_if(groups, &Group::merges);
  ASSERT_NE(merged, groups.end());
  EXPECT_EQ(merged->workers, 3);
  expect_bits_on_devices(artifact, net);

  ThreadedDevice device;
  lamina_port in_turn = device.port();
  in_turn.parallel = nullptr;
  EXPECT_TRUE(run_on(in_turn, artifact, net) == run_reference(artifact.graph, net.inputs));
}

TEST(Units, NeverMergeSumsOfFloats) {
  const Artifact artifact = schedule(one_long_sum().graph, builtin_registry(),
                                     vendor_target("units: 3\nsync_cycles: 0", 4096));
  EXPECT_TRUE(std::ranges::none_of(artifact.program.plan.groups, &Group::merges));
}

TEST(Units, AreVerified) {
  const Artifact sound = compiled(two_convolutions(), vendor_target("units: 2"));
  const auto expect_refusal = [&](const char* reason, void (*spoil)(Plan&)) {
    Artifact forged = sound;
    spoil(forged.program.plan);
    EXPECT_THAT([&] { Model(reloaded(forged), builtin_registry(), Model::Kernels::portable); },
                ThrowsMessage<Error>(HasSubstr(reason)));
  };
  expect_refusal("has 3 workers", [](Plan& plan) { plan.groups[0].workers = 3; });
  expect_refusal("has 0 compute units", [](Plan& plan) { plan.units = 0; });
  expect_refusal("aligned to 24", [](Plan& plan) { plan.dma_alignment = 24; });
  expect_refusal("do not fit their buffers", [](Plan& plan) { plan.dma_alignment = 64; });
  expect_refusal("more workers than work", [](Plan& plan) {
    plan.groups[0].workers = 2;
    plan.groups[0].merges = true;
  });
}

TEST(Alignment, LeavesLittleToTheCore) {
  const GraphBuilder net = two_convolutions();
  const Prediction prediction =
      simulate(compiled(net, vendor_target("dma: {alignment: 16}")), builtin_registry());
  EXPECT_LT(prediction.unaligned_bytes, prediction.moved_bytes / 100);
}

TEST(Alignment, CutsEachRunAtTheAlignedAddresses) {
  alignas(64) static char bytes[512];
  lamina_transfer transfer = describe_transfer({3, 40}, 1, {64, 1}, {48, 1});
  const auto part = [&](int from, int to, int multiple) {
    transfer.source = bytes + from;
    transfer.destination = bytes + 256 + to;
    const RunPart found = aligned_part(transfer, multiple);
    return std::pair<int, int>(found.begin, found.end);
  };
  EXPECT_EQ(part(0, 0, 8), std::pair(0, 40));
  EXPECT_EQ(part(5, 21, 16), std::pair(11, 27));
  EXPECT_EQ(part(5, 6, 16), std::pair(0, 0));  // The two sides are out of step.
  EXPECT_EQ(part(0, 0, 32), std::pair(0, 0));  // A pitch is not aligned.
}

std::vector<std::string> accelerated(const std::string& runs,
                                     std::vector<std::string>* warnings = nullptr) {
  const GraphBuilder net = two_convolutions();
  const Artifact artifact =
      schedule(quantized(net), builtin_registry(), vendor_target(runs), warnings);
  std::vector<std::string> ops;
  for (const Prediction::Row& row : simulate(artifact, builtin_registry()).rows) {
    if (!row.on_application_core && row.op != "lamina::Convert") ops.push_back(row.op);
  }
  return ops;
}

TEST(Runs, PutsTheOtherLayersOnTheApplicationCore) {
  std::vector<std::string> warnings;
  EXPECT_THAT(accelerated("runs: {plugins: [lamina.conv]}", &warnings),
              ElementsAre("Conv", "Conv"));
  EXPECT_THAT(accelerated("runs: {layers: softmax}", &warnings), ElementsAre("Softmax"));
  EXPECT_THAT(accelerated("runs: {layers: 'Softmax, Conv', precisions: [INT8]}", &warnings),
              ElementsAre("Conv", "Softmax", "Conv"));
  EXPECT_THAT(accelerated("runs: {precisions: [int16]}", &warnings), ElementsAre());
  EXPECT_THAT(warnings, ElementsAre());
}

TEST(Runs, WarnsOfANameThatMatchesNothing) {
  std::vector<std::string> warnings;
  accelerated("runs: {plugins: [npu], layers: [Conv, Convolve]}", &warnings);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("plugin \"npu\""), HasSubstr("layer \"Convolve\"")));
}

TEST(Runs, RefusesALayerThatHasNowhereToRun) {
  EXPECT_THAT(
      [] { accelerated("runs: {layers: [Conv, Convert]}\napplication_core: none"); },
      ThrowsMessage<Problems>(AllOf(HasSubstr("Softmax"), HasSubstr("no application core"))));
}

TEST(VendorTarget, NamesEachWrongKey) {
  EXPECT_THAT(
      [] {
        vendor_target("units: 0\ndma: {alignment: 24}\nruns: {layers: [], precisions: [f16]}");
      },
      ThrowsMessage<Problems>(AllOf(HasSubstr("line 7: units"), HasSubstr("a power of two"),
                                    HasSubstr("runs.layers must list"), HasSubstr("not \"f16\""))));
}

TEST(Port, RefusesAnArtifactForAnotherTarget) {
  const GraphBuilder net = one_long_sum();
  const Artifact artifact = compiled(net, vendor_target("units: 2"));
  ThreadedDevice device;
  lamina_port port = device.port();
  port.target = "vendor";
  EXPECT_NO_THROW(run_on(port, artifact, net));
  port.unit_memory = nullptr;
  EXPECT_THAT([&] { run_on(port, artifact, net); }, ThrowsMessage<Error>(HasSubstr("unit_memory")));
  port.target = "other";
  EXPECT_THAT([&] { run_on(port, artifact, net); },
              ThrowsMessage<Error>(AllOf(HasSubstr("\"vendor\""), HasSubstr("\"other\""))));
}

}  // namespace
}  // namespace lamina::testing
