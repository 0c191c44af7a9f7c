#include "core/simulator/device.hpp"

#include <cstdio>

#include "core/planning/transfer.hpp"

namespace lamina::core {
namespace {

using State = Memories::State;

constexpr unsigned readable = Memories::any_of({State::valid});
constexpr unsigned writable = Memories::any_of({State::unwritten, State::valid});
// A kernel's writes to its scratch are not tracked, and several stores may read the same bytes.
constexpr unsigned storable = Memories::any_of({State::unwritten, State::valid, State::leaving});
constexpr unsigned at_rest = Memories::any_of({State::dead, State::unwritten, State::valid});

// Calls visit(data, bytes) for each run of adjacent elements.
template <class Visit>
void for_each_run(const lamina_view* view, const Visit& visit) {
  if (view == nullptr || view->data == nullptr) return;
  const Dims extent = Dims::of(view->extent, view->rank),
             strides = Dims::of(view->stride, view->rank);
  if (extent.product() == 0) return;
  lamina_transfer all = describe_transfer(extent, size_of(DType{view->dtype}), strides, strides);
  all.source = all.destination = view->data;
  for_each_descriptor(all, 1,
                      [&](const lamina_transfer& run) { visit(run.destination, run.count[0]); });
}

// Calls for_each_run() on each operand that a job writes, or on each that it reads. Scratch and
// accumulators are left out.
template <class Visit>
void for_each_operand_run(const lamina_job& job, bool written, const Visit& visit) {
  const lamina_tile& tile = *job.tile;
  for (int i = 0; i < tile.kept_count; ++i) {
    if (((job.written_kept >> i & 1) != 0) == written) for_each_run(tile.kept[i], visit);
  }
  for (int i = 0; written && i < tile.output_count; ++i) for_each_run(tile.outputs[i], visit);
  if (written) return;
  for (int i = 0; i < tile.input_count; ++i) {
    for_each_run(tile.inputs[i], visit);
    if (tile.inputs[i] == nullptr || tile.inputs[i]->quantization.count <= 1) continue;
    const lamina_quantization& q = tile.inputs[i]->quantization;
    visit(q.scales, q.count * 4);
    if (q.zero_points != nullptr) visit(q.zero_points, q.count * 4);
  }
  for_each_run(tile.table, visit);
  for_each_run(tile.residual, visit);
}

bool is_in_scratch(const lamina_job& job, const void* address) {
  for (int i = 0; i < job.tile->scratch_count; ++i) {
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(job.tile->scratch[i]);
    if (offset < static_cast<uint64_t>(job.scratch_bytes[i])) return true;
  }
  return false;
}

}  // namespace

SimulatedDevice::SimulatedDevice(Target target, bool computes)
    : target_(std::move(target)),
      computes_(computes),
      memories_(target_, computes),
      channels_(target_.channel_count()) {}

void SimulatedDevice::reset(Timeline* timeline) {
  timeline_ = timeline;
  fault_.reset();
  job_ = nullptr;
  for (std::deque<Pending>& channel : channels_) channel.clear();
  if (computes_) memories_.poison_all();
}

int SimulatedDevice::far_level_of(const lamina_transfer& transfer) const {
  return std::max(memories_.level_of(transfer.source), memories_.level_of(transfer.destination));
}

// A kernel's own transfers take effect in order, and so may follow each other to the same elements
// of an operand. That end is therefore checked only when they complete.
SimulatedDevice::Pending SimulatedDevice::begin(const lamina_transfer& transfer) {
  const bool is_own = job_ != nullptr;
  const bool is_store =
      is_own ? is_in_scratch(*job_, transfer.source)
             : memories_.level_of(transfer.source) < memories_.level_of(transfer.destination);
  for_each_descriptor(transfer, 1, [&](const lamina_transfer& run) {
    if (!is_own || is_store) {
      memories_.require(run.source, run.count[0], is_own ? storable : readable, false,
                        "a transfer reads");
    }
    if (!is_own || !is_store) {
      memories_.require(run.destination, run.count[0], writable, true, "a transfer writes");
      memories_.mark(run.destination, run.count[0], State::arriving);
    }
    if (is_store) memories_.mark(run.source, run.count[0], State::leaving);
  });
  return {next_ticket_, transfer, is_store, is_own};
}

void SimulatedDevice::complete(const Pending& pending) {
  for_each_descriptor(pending.transfer, 1, [&](const lamina_transfer& run) {
    if (pending.is_kernels_own && pending.is_store) {
      memories_.require(run.destination, run.count[0], writable, true, "a store writes");
    } else if (pending.is_kernels_own) {
      memories_.require(run.source, run.count[0], readable, false, "a fetch reads");
    }
    perform(run);
    memories_.mark(run.destination, run.count[0], State::valid);
    memories_.excuse(run.destination, run.count[0]);
    if (pending.is_store) memories_.mark(run.source, run.count[0], State::valid);
  });
}

int64_t SimulatedDevice::start(int channel, const lamina_transfer& shape,
                               std::span<const lamina_list_entry> entries) {
  check(channel >= 0 && channel < std::ssize(channels_), "a transfer names channel {} of {}",
        channel, channels_.size());
  check(shape.dimensions >= 1 &&
            shape.dimensions <= std::min(target_.dma.dimensions, LAMINA_MAX_DMA_DIMENSIONS),
        "a descriptor has {} dimensions, and the DMA engine {}", shape.dimensions,
        target_.dma.dimensions);
  lamina_transfer transfer = shape;
  for (const lamina_list_entry& entry : entries) {
    transfer.source = entry.source;
    transfer.destination = entry.destination;
    if (!is_aligned(transfer, target_.dma.alignment)) {
      fail("the descriptor from {} to {} is not aligned to {} bytes", memories_.name(entry.source),
           memories_.name(entry.destination), target_.dma.alignment);
    }
    if (computes_) channels_[channel].push_back(begin(transfer));
  }
  if (timeline_ != nullptr) {
    timeline_->start(channel, next_ticket_, shape, static_cast<int>(entries.size()),
                     far_level_of(transfer));
  }
  return next_ticket_++;
}

void SimulatedDevice::copy(int unit, const lamina_transfer& transfer) {
  if (computes_) complete(begin(transfer));
  if (timeline_ != nullptr) timeline_->copy(unit, transfer, far_level_of(transfer));
}

void SimulatedDevice::wait(int channel, int64_t ticket) {
  check(channel >= 0 && channel < std::ssize(channels_) && ticket < next_ticket_,
        "it waits for a transfer that never started");
  if (timeline_ != nullptr) timeline_->wait(channel, ticket);
  for (std::deque<Pending>& queue = channels_[channel];
       !queue.empty() && queue.front().ticket <= ticket; queue.pop_front()) {
    complete(queue.front());
  }
}

void SimulatedDevice::check_operands(const lamina_job& job) {
  const int reachable = job.on_application_core ? target_.external() : 0;
  const auto require = [&](const void* data, int64_t bytes, bool writes) {
    const char* access = writes ? "the kernel writes" : "the kernel reads";
    if (bytes > 0 && !memories_.is_in(data, reachable, job.unit)) {
      fail("{} {}, but can only address {}", access, memories_.name(data),
           target_.memories[reachable].name);
    }
    memories_.require(data, bytes, writes ? writable : readable, writes, access);
  };
  for_each_operand_run(job, false,
                       [&](const void* data, int64_t bytes) { require(data, bytes, false); });
  for_each_operand_run(job, true,
                       [&](const void* data, int64_t bytes) { require(data, bytes, true); });
  const lamina_tile& tile = *job.tile;
  require(tile.accumulators, job.accumulator_bytes, true);
  if (tile.first) memories_.mark(tile.accumulators, job.accumulator_bytes, State::unwritten);
  for (int i = 0; i < tile.scratch_count; ++i) {
    require(tile.scratch[i], job.scratch_bytes[i], true);
    memories_.mark(tile.scratch[i], job.scratch_bytes[i], State::unwritten);
  }
}

void SimulatedDevice::check_results(const lamina_job& job, int64_t first_own_ticket) {
  for (const std::deque<Pending>& queue : channels_) {
    if (queue.empty() || queue.back().ticket < first_own_ticket) continue;
    fail("the kernel returned without waiting for its {} {}, a transfer that has not completed",
         queue.back().is_store ? "store to" : "fetch into",
         memories_.name(queue.back().transfer.destination));
  }
  const lamina_tile& tile = *job.tile;
  for_each_operand_run(job, true, [&](const void* data, int64_t bytes) {
    memories_.mark(data, bytes, State::valid);
    memories_.excuse(data, bytes);
  });
  memories_.mark(tile.accumulators, job.accumulator_bytes, State::valid);
  memories_.excuse(tile.accumulators, job.accumulator_bytes);
  for (int i = 0; i < tile.scratch_count; ++i)
    memories_.excuse(tile.scratch[i], job.scratch_bytes[i]);
  if (const std::byte* stray = memories_.first_change()) {
    fail("the kernel wrote {}, out of the bounds of its tile and its scratch",
         memories_.name(stray));
  }
}

void SimulatedDevice::compute(const lamina_job& job) {
  check(job.unit >= 0 && job.unit < target_.units, "a job names compute unit {} of {}", job.unit,
        target_.units);
  if (timeline_ != nullptr) timeline_->begin_job(job);
  if (computes_) {
    check_operands(job);
    memories_.remember(job.unit);
    const int64_t first_own_ticket = next_ticket_;
    lamina_error error;
    job_ = &job;
    const lamina_status status = job.run(&job, &error);
    job_ = nullptr;
    if (status != LAMINA_OK) fail("{}", error.text);
    check_results(job, first_own_ticket);
  }
  if (timeline_ != nullptr) timeline_->end_job(job);
}

void SimulatedDevice::change_lifetime(void* data, int64_t bytes, bool live) {
  if (!computes_ || fault_) return;
  try {
    memories_.require(data, bytes, live ? Memories::any_of({State::dead}) : at_rest, true,
                      live ? "a new buffer takes" : "the schedule frees");
    memories_.mark(data, bytes, live ? State::unwritten : State::dead);
  } catch (const Error& fault) {
    fault_ = fault.what();
  }
}

template <class Body>
lamina_status SimulatedDevice::guarded(void* self, lamina_error* error, const Body& body) {
  SimulatedDevice& device = *static_cast<SimulatedDevice*>(self);
  try {
    if (device.fault_) fail("{}", *device.fault_);
    body(device);
    return LAMINA_OK;
  } catch (const std::exception& fault) {
    const std::string message =
        fmt::format("the simulated {} stopped at layer {}, tile {}: {}", device.target_.name,
                    in_quotes(device.layer_), device.tile_, fault.what());
    std::snprintf(error->text, sizeof error->text, "%s", message.c_str());
    return LAMINA_FAILED;
  }
}

lamina_port SimulatedDevice::port() {
  using Device = SimulatedDevice;
  lamina_port port{sizeof port, this};
  port.memory = [](void* self, int32_t index, int64_t bytes) -> void* {
    return static_cast<Device*>(self)->memories_.provide(index, 0, bytes);
  };
  port.unit_memory = [](void* self, int32_t unit, int64_t bytes) -> void* {
    return static_cast<Device*>(self)->memories_.provide(0, unit, bytes);
  };
  port.share = [](void* self, const void* data, int64_t bytes, bool may_write,
                  lamina_error*) -> lamina_status {
    static_cast<Device*>(self)->memories_.share(data, bytes, may_write);
    return LAMINA_OK;
  };
  port.start = [](void* self, int32_t channel, const lamina_transfer* transfer, int64_t* ticket,
                  lamina_error* error) {
    const lamina_list_entry only{transfer->source, transfer->destination};
    return guarded(self, error, [&](Device& device) {
      *ticket = device.start(channel, *transfer, {&only, 1});
    });
  };
  port.start_list = [](void* self, int32_t channel, const lamina_transfer* shape,
                       const lamina_list_entry* entries, int32_t count, int64_t* ticket,
                       lamina_error* error) {
    return guarded(self, error, [&](Device& device) {
      *ticket = device.start(channel, *shape, std::span(entries, count));
    });
  };
  port.copy = [](void* self, int32_t unit, const lamina_transfer* transfer, lamina_error* error) {
    return guarded(self, error, [&](Device& device) { device.copy(unit, *transfer); });
  };
  port.parallel = [](void* self, int32_t workers, void (*work)(void*, int32_t), void* argument) {
    Timeline* timeline = static_cast<Device*>(self)->timeline_;
    if (timeline != nullptr) timeline->fork(workers);
    for (int32_t worker = 0; worker < workers; ++worker) work(argument, worker);
    if (timeline != nullptr) timeline->join();
  };
  port.wait = [](void* self, int32_t channel, int64_t ticket, lamina_error* error) {
    return guarded(self, error, [&](Device& device) { device.wait(channel, ticket); });
  };
  port.compute = [](void* self, const lamina_job* job, lamina_error* error) {
    return guarded(self, error, [&](Device& device) { device.compute(*job); });
  };
  port.lifetime = [](void* self, void* data, int64_t bytes, bool live) {
    static_cast<Device*>(self)->change_lifetime(data, bytes, live);
  };
  port.turn = [](void* self, int32_t step, const char* layer, int64_t tile) {
    Device& device = *static_cast<Device*>(self);
    device.layer_ = layer;
    device.tile_ = tile;
    if (device.timeline_ != nullptr) device.timeline_->take_turn(step);
  };
  return port;
}

}  // namespace lamina::core
