// Greedy suppression of overlapping boxes, for the detectors' last layers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace lamina {

// The two axes may be x and y in either order.
struct Corners {
  float top, left, bottom, right;

  float area() const { return (bottom - top) * (right - left); }
};

// Intersection over union; 0 if a box is empty.
inline float overlap(const Corners& a, const Corners& b) {
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  if (!(height > 0 && width > 0)) return 0;
  return height * width / (a.area() + b.area() - height * width);
}

struct Candidate {
  float score;  // Never NaN.
  int32_t index;

  // Sorts the best first, and of equals the earliest.
  bool operator<(const Candidate& other) const {
    return score != other.score ? score > other.score : index < other.index;
  }
};

// Takes the best candidates, up to `limit`, that overlap none taken before by more than
// `threshold`. Returns them in that order, at the front of `candidates`.
template <class BoxOf>
std::span<Candidate> suppress(std::span<Candidate> candidates, int64_t limit, float threshold,
                              BoxOf box_of) {
  std::sort(candidates.begin(), candidates.end());
  auto taken = candidates.begin();
  for (const Candidate next : candidates) {
    if (taken - candidates.begin() >= limit) break;
    const Corners box = box_of(next.index);
    const auto hides = [&](const Candidate& c) {
      return overlap(box_of(c.index), box) > threshold;
    };
    if (std::none_of(candidates.begin(), taken, hides)) *taken++ = next;
  }
  return {candidates.begin(), taken};
}

}  // namespace lamina
