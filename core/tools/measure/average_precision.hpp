// COCO's measure of a detector, as pycocotools computes it for objects of all sizes.
//
// In each image, a class's 100 best detections take the true boxes that they overlap most, the best
// detection first. That is done for each of ten thresholds of overlap, from 0.5 to 0.95. A class's
// average precision at a threshold is the mean of the best precision at 101 levels of recall.
#pragma once

#include <map>

#include "core/tools/measure/findings.hpp"

namespace lamina::core {

struct TrueBox {
  Corners4 box{};
  int64_t label = 0;
  // A crowd need not be found, and detections inside it count neither for nor against a detector.
  bool is_crowd = false;
};

class AveragePrecision {
 public:
  static constexpr int threshold_count = 10;

  struct Figures {
    int64_t objects = 0;
    double mean = 0, at_50 = 0, at_75 = 0;  // Over all thresholds, and at two of them.
  };

  // The detections of an image must be ordered from the best down.
  void add(const std::vector<TrueBox>& truths, const std::vector<Detection>& detections);

  // Only classes that have an object have figures.
  std::map<int64_t, Figures> by_class() const;
  // The mean over those classes.
  Figures overall() const;

 private:
  // What became of a detection. Each mask has a bit for each threshold.
  struct Outcome {
    float score;
    uint16_t hits = 0, ignored = 0;
  };
  struct Tally {
    int64_t objects = 0;
    std::vector<Outcome> outcomes;
  };

  static void match(std::vector<TrueBox> truths, std::span<const Detection> detections,
                    Tally& tally);
  static double precision_at(int threshold, const Tally& sorted);

  std::map<int64_t, Tally> tallies_;
};

}  // namespace lamina::core
