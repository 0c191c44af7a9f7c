#include "lamina/runtime.h"

#include <gmock/gmock.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cfenv>
#include <cstring>
#include <fstream>
#include <thread>

#include "artifact_generated.h"
#include "core/artifact/container.hpp"
#include "core/base/process.hpp"
#include "core/compiler/schedule/schedule.hpp"
#include "core/planning/bound_program.hpp"
#include "core/runtime/model.hpp"
#include "lamina/refusal.hpp"
#include "tests/core/compiler/schedule/networks.hpp"

// Every allocation of the program, and of its plugins, comes through here. Sanitizers bring their
// own.
#ifndef LAMINA_SANITIZED
namespace {
std::atomic<int64_t> allocations{0};
std::atomic<int64_t> failing_allocation{-1};
bool may_allocate() {
  if (allocations++ != failing_allocation) return true;
  errno = ENOMEM;
  return false;
}
}  // namespace
extern "C" void* __libc_malloc(size_t);
extern "C" void* __libc_calloc(size_t, size_t);
LAMINA_EXPORT void* malloc(size_t bytes) noexcept {
  return may_allocate() ? __libc_malloc(bytes) : nullptr;
}
LAMINA_EXPORT void* calloc(size_t count, size_t bytes) noexcept {
  return may_allocate() ? __libc_calloc(count, bytes) : nullptr;
}
#endif

namespace lamina::testing {
namespace {

using namespace core;
using ::testing::AllOf;
using ::testing::HasSubstr;

// An application of the C API.
struct Application {
  explicit Application(const std::string& bytes, int threads = 1) {
    is_ready = lamina_model_load_memory(bytes.data(), bytes.size(), nullptr, &model) == LAMINA_OK &&
               lamina_context_create(model, threads, &context) == LAMINA_OK;
  }
  ~Application() {
    lamina_model_free(model);
    lamina_context_free(context);
  }
  void bind(const Array& input) {
    ASSERT_EQ(lamina_bind_input(context, 0, input.data.data(), nullptr), LAMINA_OK);
    for (int i = 0; i < lamina_output_count(model); ++i) {
      outputs.push_back(
          Array::zeros(DType{lamina_output(model, i)->dtype}, lamina_output(model, i)->shape));
      ASSERT_EQ(lamina_bind_output(context, i, outputs.back().data.data(), nullptr), LAMINA_OK);
    }
  }

  lamina_model* model = nullptr;
  lamina_context* context = nullptr;
  bool is_ready = false;
  std::vector<Array> outputs;
};

GraphBuilder small_network() {
  GraphBuilder net;
  const TensorId x = net.input(random_array(DType::f32, {1, 2, 4, 4}, -1, 1, 1));
  net.output(net.add("Relu", {add_conv(net, x, 3, 3)}));
  return net;
}

std::string file_of(const GraphBuilder& net) {
  return serialize(compiled(net, scratchpad_target(16 << 10)));
}

std::string refusal_of(const std::string& bytes) {
  return Application(bytes).is_ready ? "" : lamina_last_error();
}

TEST(Runtime, TellsTheTargetThatAModelWasPlannedFor) {
  const Application application(file_of(small_network()));
  EXPECT_STREQ(lamina_model_target(application.model), "small");
}

#ifndef LAMINA_SANITIZED
TEST(Runtime, AllocatesNothingDuringARun) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    const GraphBuilder net = random_network(seed);
    const int64_t at_start = allocations;
    Application application(file_of(net), 2);
    application.bind(net.inputs[0]);
    const int64_t before = allocations;
    ASSERT_GT(before, at_start) << "the counter sees nothing";
    const lamina_status status = lamina_run(application.context);
    EXPECT_EQ(allocations - before, 0) << "seed " << seed;
    EXPECT_EQ(status, LAMINA_OK) << lamina_last_error();
  }
}

// Calls `attempt` again and again, with each of its allocations failing in turn.
template <class Attempt>
int count_failures(const Attempt& attempt) {
  int failures = 0;
  for (int64_t skipped = 0;; ++skipped) {
    failing_allocation = allocations + skipped;
    const bool has_succeeded = attempt();
    if (allocations <= failing_allocation.exchange(-1)) return failures;
    failures += has_succeeded ? 0 : 1;
  }
}

TEST(Runtime, ReportsEachFailedAllocationOfAContext) {
  const Application application(file_of(small_network()));
  for (const int threads : {1, 3}) {
    const auto create = [&] {
      lamina_context* context = nullptr;
      const lamina_status status = lamina_context_create(application.model, threads, &context);
      lamina_context_free(context);
      return status == LAMINA_OK || context != nullptr;
    };
    EXPECT_GT(count_failures(create), 20);
  }
}

TEST(Runtime, ReportsEachFailedAllocationOfALoad) {
  const std::string bytes = file_of(small_network());
  const auto load = [&] {
    lamina_model* model = nullptr;
    const lamina_status status =
        lamina_model_load_memory(bytes.data(), bytes.size(), nullptr, &model);
    lamina_model_free(model);
    return status == LAMINA_OK || model != nullptr;
  };
  EXPECT_GT(count_failures(load), 100);
}

TEST(Runtime, GrowsNoMemoryOverAMillionRunsAndAThousandLoads) {
  const GraphBuilder net = small_network();
  const std::string bytes = file_of(net);
  Application application(bytes);
  application.bind(net.inputs[0]);
  const auto in_use_after = [&](int loads) {
    for (int i = 0; i < loads; ++i) EXPECT_TRUE(Application(bytes).is_ready);
    for (int i = 0; i < 1000 * loads; ++i) lamina_run(application.context);
    return ::mallinfo2().uordblks;
  };
  const size_t warm = in_use_after(20);
  // The allocator's caches wander by less than a leak of its smallest block per load would add.
  EXPECT_LT(in_use_after(1000), warm + 16 * 1000);
}
#endif

TEST(Runtime, ServesEightContextsAtOnce) {
  const GraphBuilder net = random_network(4);
  const Artifact artifact = compiled(net, find_target("host"));
  const auto model = std::make_shared<const Model>(artifact, builtin_registry());
  const std::vector<Array> expected = run_reference(artifact.graph, net.inputs);
  std::atomic<int> right{0};
  std::vector<std::thread> threads;
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&, i] {
      Context context(model, 1 + i % 2);
      for (int run = 0; run < 10; ++run) right += context.run(net.inputs) == expected ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(right, 80);
}

// Large enough for two threads to share its layers.
GraphBuilder threaded_network() {
  GraphBuilder net;
  const TensorId x = net.input(random_array(DType::f32, {1, 8, 64, 64}, -1, 1, 1));
  net.output(add_conv(net, add_conv(net, x, 16, 3), 16, 3));
  return net;
}

// The executor keeps the arguments of kernels between runs, and must drop those that a new buffer
// outdates.
TEST(Runtime, FollowsNewValuesAndNewBuffersFromRunToRun) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    const GraphBuilder net = seed < 2 ? threaded_network() : random_network(seed);
    const Artifact artifact = schedule(net.graph, builtin_registry(), find_target("host"));
    const std::string bytes = serialize(artifact);
    Application application(bytes, 1 + static_cast<int>(seed % 2));
    std::vector<Array> bound;  // They all live on, so that each has an address of its own.
    for (unsigned run = 0; run < 6; ++run) {
      const Array x = random_array(DType::f32, net.inputs[0].shape, -1, 1, run);
      if (run % 3 == 0) {
        bound.insert(bound.end(), application.outputs.begin(), application.outputs.end());
        application.outputs.clear();
        application.bind(bound.emplace_back(Array::zeros(DType::f32, x.shape)));
      }
      std::memcpy(bound.back().data.data(), x.data.data(), x.data.size());
      ASSERT_EQ(lamina_run(application.context), LAMINA_OK) << lamina_last_error();
      Application fresh(bytes, 1 + static_cast<int>(seed % 2));
      fresh.bind(x);
      ASSERT_EQ(lamina_run(fresh.context), LAMINA_OK);
      EXPECT_TRUE(application.outputs == fresh.outputs) << "seed " << seed << ", run " << run;
    }
  }
}

TEST(Runtime, WritesAnOutputOverItsInput) {
  GraphBuilder net;
  const Array x = random_array(DType::f32, {1, 16, 256, 256}, -1, 1, 1);
  net.output(add_conv(net, net.input(x), 16, 3));
  Application application(serialize(schedule(net.graph, builtin_registry(), find_target("host"))));
  application.bind(x);
  ASSERT_EQ(lamina_run(application.context), LAMINA_OK);
  const Array expected = application.outputs[0].cast(DType::f32), both = x.cast(DType::f32);
  ASSERT_EQ(expected.shape, both.shape);

  lamina_bind_input(application.context, 0, both.data.data(), nullptr);
  lamina_bind_output(application.context, 0, both.data.data(), nullptr);
  ASSERT_EQ(lamina_run(application.context), LAMINA_OK);
  EXPECT_TRUE(both == expected);

  // Once they are apart again, the input is read where it lies.
  std::memcpy(both.data.data(), x.data.data(), x.data.size());
  lamina_bind_output(application.context, 0, application.outputs[0].data.data(), nullptr);
  std::memset(both.data.data(), 0, 4);
  ASSERT_EQ(lamina_run(application.context), LAMINA_OK);
  EXPECT_FALSE(application.outputs[0] == expected);
}

TEST(Runtime, IsUnmovedByWritesIntoItsArtifact) {
  // In f32, the bias is read from the artifact's own bytes in every run.
  GraphBuilder net;
  const Array x = Array::of<float>({3}, {1, 2, 3});
  net.output(net.add("Add", {net.input(x), net.constant(Array::of<float>({3}, {10, 20, 30}))}));
  const std::string bytes = serialize(schedule(net.graph, builtin_registry(), find_target("host")));
  const std::string path = text(::testing::TempDir(), "live", ::getpid(), ".lam");
  std::ofstream(path) << bytes;
  Context context(std::make_shared<Model>(load_artifact(path), builtin_registry()), 1);
  for (const std::string& content : {std::string(bytes.size(), '\0'), std::string()}) {
    std::ofstream(path) << content;  // In place, as cp writes.
    EXPECT_EQ(context.run(net.inputs)[0], Array::of<float>({3}, {11, 22, 33}));
  }
  std::remove(path.c_str());
}

TEST(Runtime, IgnoresTheCallersRoundingModeAndLeavesItAsItWas) {
  const GraphBuilder net = threaded_network();
  const Artifact artifact = compiled(net, find_target("host"));
  const std::vector<Array> expected = run_reference(artifact.graph, net.inputs);
  const std::string bytes = serialize(artifact);
  for (const int mode : {FE_TOWARDZERO, FE_UPWARD, FE_DOWNWARD}) {
    const DefaultFloatMode restores_mode;
    std::fesetround(mode);
    Application application(bytes, 2);
    application.bind(net.inputs[0]);
    EXPECT_EQ(lamina_run(application.context), LAMINA_OK);
    EXPECT_EQ(std::fegetround(), mode);
    EXPECT_TRUE(application.outputs == expected) << "mode " << mode;
  }
}

TEST(Runtime, KeepsSubnormalsWhereTheCallerFlushesThem) {
  GraphBuilder net;
  const TensorId x = net.input(Array::of<float>({1 << 18}, std::vector(1 << 18, 0x1p-140F)));
  net.output(net.add("Add", {x, x}));
  const Array expected = Array::of<float>({1 << 18}, std::vector(1 << 18, 0x1p-139F));
  const std::string bytes = serialize(schedule(net.graph, builtin_registry(), find_target("host")));

  const DefaultFloatMode restores_mode;
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);  // FTZ and DAZ
#else
  __asm__ volatile("msr fpcr, %0" : : "r"(uint64_t{1} << 24));  // FZ
#endif
  Application application(bytes, 2);
  application.bind(net.inputs[0]);
  EXPECT_EQ(lamina_run(application.context), LAMINA_OK);
  EXPECT_TRUE(application.outputs[0] == expected);
  volatile float tiny = 0x1p-140F;
  EXPECT_EQ(tiny + tiny, 0) << "the caller's mode is gone";
}

TEST(Runtime, RunsAndEndsItsContextsInAForkedChild) {
  const GraphBuilder net = threaded_network();
  const Artifact artifact = compiled(net, find_target("host"));
  const std::vector<Array> expected = run_reference(artifact.graph, net.inputs);
  const auto model = std::make_shared<const Model>(artifact, builtin_registry());
  auto used = std::make_unique<Context>(model, 2), unused = std::make_unique<Context>(model, 2);
  ASSERT_TRUE(std::ranges::any_of(used->plan().groups, [](auto& g) { return g.workers == 2; }));

  // As if another thread were making a context at that moment.
  model->program().hook_mutex().lock();
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    const bool is_right =
        used->run(net.inputs) == expected && Context(model, 2).run(net.inputs) == expected;
    used.reset();
    unused.reset();
    ::_exit(is_right ? 0 : 1);
  }
  model->program().hook_mutex().unlock();
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(used->run(net.inputs) == expected);
}

TEST(Runtime, ExplainsWrongCalls) {
  const Application application(file_of(small_network()));
  float buffer[32] = {};
  const int64_t strides[] = {128, 64, 18, 4};
  EXPECT_EQ(lamina_run(application.context), LAMINA_FAILED);
  EXPECT_STREQ(lamina_last_error(), "input \"input0\" is not bound");
  EXPECT_EQ(lamina_bind_input(application.context, 1, buffer, nullptr), LAMINA_FAILED);
  EXPECT_STREQ(lamina_last_error(), "there is no input 1: the model has 1");
  EXPECT_EQ(lamina_bind_input(application.context, 0, buffer, strides), LAMINA_FAILED);
  EXPECT_THAT(lamina_last_error(), HasSubstr("axis 2 of \"input0\" has a stride of 18 bytes"));
}

TEST(Artifact, SurvivesARoundTripByteForByte) {
  const std::string bytes = file_of(random_network(7));
  EXPECT_TRUE(serialize(deserialize(Blob::copy_of(bytes.data(), std::ssize(bytes)), "a.lam")) ==
              bytes);
}

void seal(std::string& bytes) {
  const uint64_t checksum = checksum_of(bytes);
  std::memcpy(bytes.data() + offsetof(ContainerHeader, checksum), &checksum, sizeof checksum);
}

TEST(Artifact, IsRefusedWhenEmptyTruncatedAlteredOrNewer) {
  std::string bytes = file_of(small_network());
  EXPECT_THAT(refusal_of(""), HasSubstr("is empty"));
  EXPECT_THAT(refusal_of("hello, world"), HasSubstr("is not a Lamina artifact"));
  EXPECT_THAT(refusal_of(bytes.substr(0, 20)), HasSubstr("is truncated"));
  EXPECT_THAT(refusal_of(bytes.substr(0, bytes.size() - 1)), HasSubstr("is truncated"));
  ++bytes[offsetof(ContainerHeader, version)];
  EXPECT_THAT(refusal_of(bytes), HasSubstr("checksum"));
  seal(bytes);
  EXPECT_THAT(refusal_of(bytes), HasSubstr("needs a newer Lamina: it uses format version 2"));
}

TEST(Artifact, IsRefusedWhenSharingMakesItFarSmallerThanItsContent) {
  flatbuffers::FlatBufferBuilder out;
  const std::vector tensors(1000,
                            stored::CreateTensor(out, out.CreateString(std::string(9999, 'a'))));
  const auto copier = stored::CreateNode(out);
  out.Finish(stored::CreateArtifact(out, 0, out.CreateVector(tensors), 0, 0, 0, copier));
  ContainerHeader header{.version = format_version, .description_bytes = out.GetSize()};
  header.file_bytes = sizeof header + out.GetSize();
  artifact_magic.copy(header.magic, sizeof header.magic);
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  seal(bytes.append(reinterpret_cast<const char*>(out.GetBufferPointer()), out.GetSize()));
  EXPECT_THAT(refusal_of(bytes), HasSubstr("describes far more data than it holds"));
}

TEST(Artifact, NamesTheKernelThatItWantedAndThoseThatItFound) {
  Artifact artifact = compiled(small_network(), find_target("host"));
  artifact.graph.nodes[1].binding.revision = 99;
  EXPECT_THAT(refusal_of(serialize(artifact)),
              AllOf(HasSubstr("no int8 kernel of revision 99"), HasSubstr("int8 revision 1")));
  artifact.graph.nodes[1].binding.plugin = "acme";
  EXPECT_THAT(refusal_of(serialize(artifact)),
              AllOf(HasSubstr("plugin \"acme\", which was not found"), HasSubstr("lamina.conv")));
}

TEST(Artifact, IsRefusedWhenItsScheduleReachesOutOfBounds) {
  const Artifact sound = compiled(small_network(), scratchpad_target(16 << 10));
  const auto refusal_after = [&](void (*spoil)(Program&)) {
    Artifact artifact = sound;
    spoil(artifact.program);
    return refusal_of(serialize(artifact));
  };
  EXPECT_THAT(refusal_after([](Program& p) { ++p.steps[1].places[0].offset; }),
              HasSubstr("outside its storage"));
  EXPECT_THAT(refusal_after([](Program& p) { p.plan.groups[0].block_offset += 1 << 20; }),
              HasSubstr("outside l2"));
  EXPECT_THAT(refusal_after([](Program& p) { p.plan.groups.pop_back(); }),
              HasSubstr("leaves passes out"));
  EXPECT_THAT(refusal_after([](Program& p) { p.steps[1].places[1] = p.steps[1].places[0]; }),
              HasSubstr("a constant is not read where it lies"));
  Artifact retyped = sound;
  Tensor& result = retyped.graph[retyped.graph.nodes[1].outputs[0]];
  result.dtype = result.dtype == DType::u8 ? DType::i8 : DType::u16;  // Of the same size.
  EXPECT_THAT(refusal_of(serialize(retyped)), HasSubstr("int8"));
  Artifact cramped = sound;
  cramped.program.plan.groups[0].stages[0].buffers[0].bytes -= 64;
  EXPECT_THAT([&] { Model(cramped, builtin_registry(), Model::Kernels::portable); },
              ::testing::ThrowsMessage<Error>(HasSubstr("do not fit their buffers")));
}

TEST(Artifact, IsRefusedByAPortWhenItsBuffersOverlap) {
  const Artifact sound = compiled(small_network(), scratchpad_target(16 << 10));
  const auto expect_refusal_after = [&](void (*spoil)(Plan&)) {
    Artifact artifact = sound;
    spoil(artifact.program.plan);
    EXPECT_THAT([&] { Model(artifact, builtin_registry(), Model::Kernels::portable); },
                ::testing::ThrowsMessage<Error>(HasSubstr("two buffers overlap")));
  };
  expect_refusal_after([](Plan& plan) { plan.groups[0].scratch = {0, 64, 1}; });
  expect_refusal_after([](Plan& plan) {
    for (Address& address : plan.addresses) address = {0, plan.groups[0].block_offset};
  });
}

}  // namespace
}  // namespace lamina::testing
