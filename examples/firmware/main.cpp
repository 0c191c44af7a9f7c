// Runs the linked artifact on the samples that the script `run` has put into the host's files, and
// prints what that took as lines of a name and a value.
//
// A product would give Lamina a static block of a size that it knows. This program serves any
// artifact, so it asks for the size, and then cuts the block from the board's spare memory.
#include <algorithm>

#include "board.hpp"
#include "net.h"
#include "semihosting.hpp"

extern "C" char pool_begin[], pool_end[];  // From image.ld.

namespace {

using semihosting::File;

// The beginning of the file "job". The bytes of an update follow, and then the samples.
struct Job {
  uint32_t samples;
  uint32_t memory_bytes;  // The size of the block, or 0 for the least that will do.
  uint32_t update_bytes;  // The size of an artifact to run in place of the linked one, or 0.
};

void report(const char* name, uint64_t value) {
  semihosting::print(name);
  semihosting::print(" ");
  semihosting::print(value);
  semihosting::print("\n");
}

void require(bool condition, const char* reason) {
  if (condition) return;
  semihosting::print("error ");
  semihosting::print(reason);
  semihosting::print("\n");
  semihosting::exit(1);
}

void check(lamina_status status) { require(status == LAMINA_OK, lamina_last_error()); }

char* spare = pool_begin;

char* take(uint64_t bytes) {
  require(bytes < static_cast<uint64_t>(pool_end - spare) - 64, "the board has too little memory");
  char* taken = spare;
  spare += (bytes + 63) / 64 * 64;
  return taken;
}

// Returns the least size of the block. Each load that fails says which size to try next.
size_t find_memory_bytes(lamina_firmware_options options) {
  lamina_firmware loaded{};
  options.memory = spare;
  while (!loaded.is_exact) {
    options.memory_bytes = loaded.needed_bytes;
    require(options.memory_bytes < static_cast<size_t>(pool_end - spare),
            "the board has too little memory");
    const lamina_status status = lamina_firmware_load(&options, &loaded);
    if (status != LAMINA_OUT_OF_MEMORY) check(status);
  }
  return loaded.needed_bytes;
}

lamina_firmware load(const Job& job, const File& file) {
  lamina_firmware_options options{sizeof options, net_artifacts[0], nullptr, 0, board::port()};
  if (job.update_bytes > 0) {
    char* update = take(job.update_bytes);
    require(file.read(update, job.update_bytes), "the update cannot be read");
    options.artifact = {update, job.update_bytes};
  }
  options.memory_bytes = job.memory_bytes > 0 ? job.memory_bytes : find_memory_bytes(options);
  options.memory = take(options.memory_bytes);
  lamina_firmware loaded;
  const lamina_status status = lamina_firmware_load(&options, &loaded);
  report("memory_bytes", options.memory_bytes);
  report("needed_bytes", loaded.needed_bytes);
  check(status);
  return loaded;
}

// The buffers of all inputs, or of all outputs, lie one after the other.
template <class Visit>
void for_each_buffer(const lamina_io* describe(const lamina_model*, int32_t),
                     const lamina_model* model, char* data, Visit visit) {
  for (int32_t i = 0; const lamina_io* io = describe(model, i); ++i) {
    visit(i, data, static_cast<size_t>(io->bytes));
    data += (io->bytes + 63) / 64 * 64;
  }
}

}  // namespace

int main() {
  const File in("job", File::Mode::read), out("results", File::Mode::write);
  Job job;
  require(in.read(&job, sizeof job), "the job cannot be read");
  const auto [model, context, needed_bytes, is_exact] = load(job, in);

  // A byte of the block that was written past its end would land here.
  char* const fence = std::fill_n(take(64), 64, 'F') - 64;
  char* const inputs = spare;
  for_each_buffer(lamina_input, model, inputs, [&](int32_t i, char*, size_t bytes) {
    check(lamina_bind_input(context, i, take(bytes), nullptr));
  });
  char* const outputs = spare;
  for_each_buffer(lamina_output, model, outputs, [&](int32_t i, char*, size_t bytes) {
    check(lamina_bind_output(context, i, take(bytes), nullptr));
  });

  for (uint32_t sample = 0; sample < job.samples; ++sample) {
    for_each_buffer(lamina_input, model, inputs, [&](int32_t, char* data, size_t bytes) {
      require(in.read(data, bytes), "the job has too few bytes for the model's inputs");
    });
    const uint64_t moved = board::dma_bytes();
    const std::optional<uint64_t> before = board::instructions();
    const lamina_status status = lamina_run(context);
    const std::optional<uint64_t> after = board::instructions();
    check(status);
    if (before) report("instructions", *after - *before);
    report("dma_bytes", board::dma_bytes() - moved);

    for_each_buffer(lamina_output, model, outputs, [&](int32_t i, char* data, size_t bytes) {
      lamina_shape real;
      check(lamina_output_real_shape(context, i, &real));
      require(out.write(real.dims, real.rank * sizeof(int64_t)) && out.write(data, bytes),
              "the results cannot be written");
    });
  }
  require(std::count(fence, fence + 64, 'F') == 64, "Lamina wrote past the end of its block");
  report("stack_bytes", board::stack_high_water());
  return 0;
}
