#pragma once

#include <algorithm>

#include "lamina/dims.hpp"
#include "lamina/port.h"

namespace lamina::core {

// Describes the copy of a box, with its axes joined as far as both sides allow and the longest
// loops innermost. Strides are in elements. The result has no addresses yet, and may have more
// dimensions than a DMA engine supports.
lamina_transfer describe_transfer(const Dims& extent, int64_t element_bytes,
                                  const Dims& source_strides, const Dims& destination_strides);

int64_t bytes_of(const lamina_transfer& transfer);

// How many descriptors the transfer takes on a DMA engine that supports that many dimensions.
int64_t descriptor_count(const lamina_transfer& transfer, int dimensions);

// Calls visit(descriptor) for each of those descriptors.
template <class Visit>
void for_each_descriptor(const lamina_transfer& transfer, int dimensions, Visit&& visit) {
  lamina_transfer part = transfer;
  part.dimensions = std::min(transfer.dimensions, dimensions);
  const int inner = part.dimensions;
  for_each_index(
      Dims::of(transfer.count + inner, transfer.dimensions - inner), [&](const Dims& at) {
        part.source =
            static_cast<const char*>(transfer.source) + dot(at, transfer.source_pitch + inner);
        part.destination =
            static_cast<char*>(transfer.destination) + dot(at, transfer.destination_pitch + inner);
        visit(static_cast<const lamina_transfer&>(part));
      });
}

// The bytes from `begin` to `end` of each run.
struct RunPart {
  int64_t begin = 0, end = 0;
};

// Returns the longest part of the runs whose addresses, length and pitches are all multiples of
// `multiple`, which is a power of two. The part is empty unless the source and the destination are
// equally far from such an address.
RunPart aligned_part(const lamina_transfer& transfer, int multiple);
lamina_transfer part_of(const lamina_transfer& transfer, RunPart part);

inline bool is_aligned(const lamina_transfer& transfer, int multiple) {
  if (multiple == 1) return true;
  const RunPart part = aligned_part(transfer, multiple);
  return part.end - part.begin == transfer.count[0];
}

// Calls by_engine() for the aligned part of a transfer, and then by_core() for each of the parts
// before and after it. Empty parts are left out.
template <class ByEngine, class ByCore>
void split_by_alignment(const lamina_transfer& transfer, int multiple, ByEngine&& by_engine,
                        ByCore&& by_core) {
  if (multiple == 1) return by_engine(transfer);
  const RunPart body = aligned_part(transfer, multiple);
  if (body.end > body.begin) by_engine(part_of(transfer, body));
  for (const RunPart edge : {RunPart{0, body.begin}, RunPart{body.end, transfer.count[0]}}) {
    if (edge.end > edge.begin) by_core(part_of(transfer, edge));
  }
}

// Copies the transfer's bytes on the calling thread.
void perform(const lamina_transfer& transfer);

}  // namespace lamina::core
