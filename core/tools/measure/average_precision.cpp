#include "core/tools/measure/average_precision.hpp"

#include <algorithm>

namespace lamina::core {

void AveragePrecision::add(const std::vector<TrueBox>& truths,
                           const std::vector<Detection>& detections) {
  constexpr size_t most_counted = 100;
  std::map<int64_t, std::pair<std::vector<TrueBox>, std::vector<Detection>>> by_label;
  for (const TrueBox& each : truths) by_label[each.label].first.push_back(each);
  for (const Detection& each : detections) {
    std::vector<Detection>& own = by_label[each.label].second;
    if (own.size() < most_counted) own.push_back(each);
  }
  for (auto& [label, own] : by_label) match(std::move(own.first), own.second, tallies_[label]);
}

void AveragePrecision::match(std::vector<TrueBox> truths, std::span<const Detection> detections,
                             Tally& tally) {
  const auto crowds = std::stable_partition(truths.begin(), truths.end(),
                                            [](const TrueBox& each) { return !each.is_crowd; });
  tally.objects += crowds - truths.begin();
  std::vector<uint16_t> taken(truths.size());
  std::vector<double> overlaps(truths.size());
  for (const Detection& detection : detections) {
    for (size_t i = 0; i < truths.size(); ++i)
      overlaps[i] = overlap_of(detection.box, truths[i].box, truths[i].is_crowd);
    Outcome& outcome = tally.outcomes.emplace_back(Outcome{detection.score});
    for (int threshold = 0; threshold < threshold_count; ++threshold) {
      const auto bit = static_cast<uint16_t>(1 << threshold);
      double needed = 0.5 + 0.05 * threshold;
      std::optional<size_t> best;
      for (size_t i = 0; i < truths.size(); ++i) {
        // A crowd takes any number of detections, but only those that found no single object.
        if (truths[i].is_crowd ? best && !truths[*best].is_crowd : (taken[i] & bit) != 0) continue;
        if (overlaps[i] < needed) continue;
        needed = overlaps[i];
        best = i;
      }
      if (!best) continue;
      taken[*best] |= bit;
      (truths[*best].is_crowd ? outcome.ignored : outcome.hits) |= bit;
    }
  }
}

double AveragePrecision::precision_at(int threshold, const Tally& sorted) {
  // The precision at each hit, and then the best at that hit or any later one.
  std::vector<double> precisions;
  double counted = 0;
  for (const Outcome& outcome : sorted.outcomes) {
    if ((outcome.ignored >> threshold & 1) == 0) ++counted;
    if ((outcome.hits >> threshold & 1) != 0)
      precisions.push_back(static_cast<double>(precisions.size() + 1) / counted);
  }
  for (size_t i = precisions.size(); i > 1; --i)
    precisions[i - 2] = std::max(precisions[i - 2], precisions[i - 1]);

  constexpr int recall_levels = 101;
  const auto recall_at = [&](size_t hit) {
    return static_cast<double>(hit + 1) / static_cast<double>(sorted.objects);
  };
  double sum = 0;
  size_t hit = 0;
  for (int level = 0; level < recall_levels; ++level) {
    while (hit < precisions.size() && recall_at(hit) < level * 0.01) ++hit;
    if (hit < precisions.size()) sum += precisions[hit];
  }
  return sum / recall_levels;
}

std::map<int64_t, AveragePrecision::Figures> AveragePrecision::by_class() const {
  std::map<int64_t, Figures> all;
  for (const auto& [label, tally] : tallies_) {
    if (tally.objects == 0) continue;
    Tally sorted = tally;
    std::stable_sort(sorted.outcomes.begin(), sorted.outcomes.end(),
                     [](const Outcome& a, const Outcome& b) { return a.score > b.score; });
    double sum = 0;
    for (int threshold = 0; threshold < threshold_count; ++threshold)
      sum += precision_at(threshold, sorted);
    all[label] = {tally.objects, sum / threshold_count, precision_at(0, sorted),
                  precision_at(5, sorted)};
  }
  return all;
}

AveragePrecision::Figures AveragePrecision::overall() const {
  const std::map<int64_t, Figures> all = by_class();
  Figures sums;
  for (const auto& [label, own] : all) {
    sums = {sums.objects + own.objects, sums.mean + own.mean, sums.at_50 + own.at_50,
            sums.at_75 + own.at_75};
  }
  const auto count = static_cast<double>(std::max<size_t>(all.size(), 1));
  return {sums.objects, sums.mean / count, sums.at_50 / count, sums.at_75 / count};
}

}  // namespace lamina::core
