// The firmware's way of loading, on Linux. tests/firmware runs the firmware itself.
#include "core/runtime/firmware/streamed_model.hpp"

#include <gmock/gmock.h>

#include <random>

#include "core/planning/verify_plan.hpp"
#include "core/runtime/firmware/single_call.hpp"
#include "tests/core/compiler/schedule/networks.hpp"

namespace lamina::testing {
namespace {

using namespace core;

Blob stored_bytes(const Artifact& artifact) {
  const std::string file = serialize(artifact);
  return Blob::copy_of(file.data(), std::ssize(file));
}

// Counts the groups that ran as single calls.
std::vector<Array> run_streamed(const Artifact& artifact, const std::vector<Array>& inputs,
                                int& single_calls) {
  const Blob file = stored_bytes(artifact);
  StreamedModel model(StoredArtifact(file.as<std::byte>()), nullptr);
  model.describe();
  verify_in_parts(model.stored(), builtin_registry());
  const Blob arena = Blob::zeros(model.arena_bytes());
  model.place_memories(arena.data());
  std::vector<Array> outputs;
  for (int i = 0; i < model.input_count(); ++i)
    model.bind(Storage::Kind::input, i, inputs[i].data.data(), nullptr);
  for (int i = 0; i < model.output_count(); ++i) {
    outputs.push_back(Array::zeros(DType{model.output(i).dtype}, model.output(i).shape));
    model.bind(Storage::Kind::output, i, outputs.back().data.data(), nullptr);
  }
  model.begin_run();
  for (int group = 0; group < model.stored().group_count(); ++group) {
    auto part = model.load_part(group, builtin_registry(), model.port());
    if (!SingleCall::suits(part->program, part->executor.plan().groups[0])) {
      model.run(*part);
      continue;
    }
    ++single_calls;
    SingleCall call;
    part = model.load_part(group, builtin_registry(), call.on(model.port()));
    call.make_room(part->program, part->executor.plan().groups[0]);
    model.run(*part);
    const Layer layer = part->program.take_layer(0);
    part.reset();  // The call must need nothing of it.
    call.run(layer);
  }
  model.end_run();
  return outputs;
}

TEST(StreamedModel, GivesTheReferencesBits) {
  int single_calls = 0;
  for (unsigned seed = 0; seed < 12; ++seed) {
    const GraphBuilder net = random_network(seed);
    for (const Target& target : {find_target("mps3-an547"), scratchpad_target(6 << 10)}) {
      const Artifact artifact = compiled(net, target);
      EXPECT_EQ(run_streamed(artifact, net.inputs, single_calls),
                run_reference(artifact.graph, net.inputs))
          << "seed " << seed << " on " << target.name;
    }
  }
  EXPECT_GT(single_calls, 12);
}

template <class Load>
bool is_refused(const Load& load) {
  try {
    load();
    return false;
  } catch (const Error&) {
    return true;
  }
}

// Changes one number of the program.
void forge(Program& program, std::mt19937& random) {
  const auto any = [&](auto& list) -> auto& { return list[random() % list.size()]; };
  const auto change = [&](auto& number) {
    constexpr int steps[] = {1, -1, 2, 64, -64, 128, -128, 1024, 1 << 20};
    number += steps[random() % std::size(steps)];
  };
  Group& group = any(program.plan.groups);
  Stage& stage = any(group.stages);
  Place& place = any(any(program.steps).places);
  switch (random() % 14) {
    case 0: return change(group.block_offset);
    case 1: return change(group.block_bytes);
    case 2: return change(any(group.tile));
    case 3: return change(stage.step);
    case 4: return change(stage.pass);
    case 5: return change(any(stage.buffers).offset);
    case 6: return change(any(stage.buffers).bytes);
    case 7: return change(any(stage.buffers).copies);
    case 8: return change(any(program.plan.addresses).offset);
    case 9: return change(any(program.plan.addresses).memory);
    case 10: return change(place.storage);
    case 11: return change(place.offset);
    case 12: return change(any(program.storages).index);
    default: return std::swap(group, any(program.plan.groups));
  }
}

TEST(VerifyInParts, RefusesJustWhatLoadingAWholeArtifactRefuses) {
  std::mt19937 random(1);
  int refused = 0, trials = 0;
  for (unsigned seed = 0; seed < 6; ++seed) {
    const Artifact sound = compiled(random_network(seed), scratchpad_target(6 << 10));
    for (int trial = 0; trial < 150; ++trial, ++trials) {
      Artifact forged = sound;
      forge(forged.program, random);
      const Blob file = stored_bytes(forged);
      const bool as_whole = is_refused(
          [&] { Model(deserialize(file, "it"), builtin_registry(), Model::Kernels::portable); });
      const bool in_parts = is_refused(
          [&] { verify_in_parts(StoredArtifact(file.as<std::byte>()), builtin_registry()); });
      EXPECT_EQ(in_parts, as_whole) << "seed " << seed << ", trial " << trial;
      refused += as_whole ? 1 : 0;
    }
  }
  EXPECT_GT(refused, trials / 3);
  EXPECT_LT(refused, trials);
}

TEST(StoredArtifact, TakesBytesAfterTheFileButNoneMissing) {
  const std::string file = serialize(compiled(random_network(0), find_target("mps3-an547")));
  const std::string partition = file + std::string(999, '\xff');
  const Blob flash = Blob::copy_of(partition.data(), std::ssize(partition));
  EXPECT_EQ(StoredArtifact(flash.as<std::byte>()).bytes().size(), file.size());
  EXPECT_THAT([&] { StoredArtifact(flash.as<std::byte>().first(file.size() - 1)); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("truncated")));
}

}  // namespace
}  // namespace lamina::testing
