#include "core/planning/transfer.hpp"

#include <array>
#include <cstring>

namespace lamina::core {

lamina_transfer describe_transfer(const Dims& extent, int64_t element_bytes,
                                  const Dims& source_strides, const Dims& destination_strides) {
  struct Loop {
    int64_t count, source, destination;
  };
  std::array<Loop, LAMINA_MAX_DMA_DIMENSIONS> loops{};
  const auto insert = [&](int first, int end, Loop loop, const auto& comes_before) {
    for (; end > first && comes_before(loop, loops[end - 1]); --end) loops[end] = loops[end - 1];
    loops[end] = loop;
  };
  int count = 1;
  loops[0] = {element_bytes, 1, 1};
  for (int axis = 0; axis < extent.size(); ++axis) {
    if (extent[axis] == 1) continue;
    insert(1, count++,
           {extent[axis], source_strides[axis] * element_bytes,
            destination_strides[axis] * element_bytes},
           [](const Loop& a, const Loop& b) { return a.destination < b.destination; });
  }

  int joined = 1;
  for (int i = 1; i < count; ++i) {
    Loop& inner = loops[joined - 1];
    if (loops[i].source == inner.source * inner.count &&
        loops[i].destination == inner.destination * inner.count) {
      inner.count *= loops[i].count;
    } else {
      loops[joined++] = loops[i];
    }
  }
  for (int i = 2; i < joined; ++i) {
    insert(1, i, loops[i], [](const Loop& a, const Loop& b) { return a.count > b.count; });
  }

  lamina_transfer transfer{sizeof transfer, joined};
  for (int i = 0; i < joined; ++i) {
    transfer.count[i] = loops[i].count;
    transfer.source_pitch[i] = loops[i].source;
    transfer.destination_pitch[i] = loops[i].destination;
  }
  return transfer;
}

int64_t bytes_of(const lamina_transfer& transfer) { return descriptor_count(transfer, 0); }

int64_t descriptor_count(const lamina_transfer& transfer, int dimensions) {
  int64_t count = 1;
  for (int i = dimensions; i < transfer.dimensions; ++i) count *= transfer.count[i];
  return count;
}

RunPart aligned_part(const lamina_transfer& transfer, int multiple) {
  const auto source = static_cast<int64_t>(reinterpret_cast<uintptr_t>(transfer.source));
  const int64_t mask = multiple - 1;
  int64_t bits = source ^ static_cast<int64_t>(reinterpret_cast<uintptr_t>(transfer.destination));
  for (int i = 1; i < transfer.dimensions; ++i)
    bits |= transfer.source_pitch[i] | transfer.destination_pitch[i];
  const int64_t head = -source & mask;
  if ((bits & mask) != 0 || transfer.count[0] - head < multiple) return {};
  return {head, head + ((transfer.count[0] - head) & ~mask)};
}

lamina_transfer part_of(const lamina_transfer& transfer, RunPart part) {
  lamina_transfer result = transfer;
  result.source = static_cast<const char*>(transfer.source) + part.begin;
  result.destination = static_cast<char*>(transfer.destination) + part.begin;
  result.count[0] = part.end - part.begin;
  return result;
}

void perform(const lamina_transfer& transfer) {
  const auto copy = [](const lamina_transfer& run) {
    std::memmove(run.destination, run.source, static_cast<size_t>(run.count[0]));
  };
  // A kernel's lists consist of many single runs, for which the general loop is too slow.
  transfer.dimensions == 1 ? copy(transfer) : for_each_descriptor(transfer, 1, copy);
}

}  // namespace lamina::core
