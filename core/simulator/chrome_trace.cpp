#include <nlohmann/json.hpp>

#include "core/simulator/simulator.hpp"

namespace lamina::core {

std::string lane_name(const Target& target, int lane) {
  const int unit = lane / lanes_per_unit(target), own = lane % lanes_per_unit(target);
  if (own == 1) return "application core";
  if (target.units == 1) return own == 0 ? "compute" : fmt::format("DMA {}", own - 2);
  return own == 0 ? fmt::format("compute {}", unit) : fmt::format("DMA {}.{}", unit, own - 2);
}

std::string chrome_trace(const Prediction& prediction, const Target& target) {
  using Json = nlohmann::json;
  // The text is built event by event, since a JSON tree of millions of events would be too large.
  std::string trace = "{\"traceEvents\": [";
  const auto add = [&](const Json& event) {
    trace += trace.back() == '[' ? "\n" : ",\n";
    trace += event.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  const auto name = [&](const char* what, int lane, const std::string& label) {
    add({{"ph", "M"}, {"name", what}, {"pid", 0}, {"tid", lane}, {"args", {{"name", label}}}});
  };
  name("process_name", 0, target.name);
  for (int lane = 0; lane < target.units * lanes_per_unit(target); ++lane) {
    if (lane == 1 || lane % lanes_per_unit(target) != 1)
      name("thread_name", lane, lane_name(target, lane));
  }
  for (const Prediction::Event& event : prediction.timeline) {
    const Prediction::Row& row = prediction.rows[event.row];
    add({{"ph", "X"},
         {"name", row.name},
         {"cat", row.op},
         {"pid", 0},
         {"tid", event.lane},
         {"ts", target.milliseconds(event.begin) * 1000},
         {"dur", target.milliseconds(event.end - event.begin) * 1000},
         {"args", {{"bytes", event.bytes}}}});
  }
  return trace + "\n]}\n";
}

}  // namespace lamina::core
