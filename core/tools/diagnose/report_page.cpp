// The page is page/report.html with the report as JSON in it. Its script sets names only as text.
#include <yaml-cpp/binary.h>

#include <map>
#include <nlohmann/json.hpp>

#include "core/tools/diagnose/report.hpp"
#include "report_template.hpp"

namespace lamina::core {
namespace {

// A timeline may have millions of events. It is drawn as this many slices at most.
constexpr double timeline_slices = 4000;

Json pair_json(double first, double second) { return Json::array({first, second}); }

Json error_json(const Discrepancy& error) {
  return Json{{"equal", error.noise == 0},
              {"snr", error.snr_db()},
              {"max", error.max_error},
              {"clipped", error.clipped_share()}};
}

Json page_row_json(const Report::Layer& layer) {
  Json json{{"name", layer.facts.name},
            {"op", layer.facts.op},
            {"fused", layer.facts.fused},
            {"precision", layer.facts.precision},
            {"shape", layer.tensor.shape},
            {"sources", layer.sources},
            {"host", layer.host_ms},
            {"target", layer.target_ms},
            {"seen", pair_json(layer.values.low, layer.values.high)},
            {"bins", layer.values.bins}};
  if (const auto range = representable_range(layer.tensor)) {
    json["range"] = pair_json(range->first, range->second);
  }
  if (layer.error) {
    json["total"] = error_json(layer.error->total);
    json["own"] = error_json(layer.error->own.value());
    if (layer.error->output_db) json["effect"] = *layer.error->output_db;
  }
  return json;
}

Json output_json(const Diff::Row& output) {
  return Json{{"name", output.name}, {"total", error_json(output.total)}};
}

Json block_json(const Report::Block& block) {
  return Json{{"memory", block.memory},    {"first", block.first}, {"last", block.last},
              {"offset", block.offset},    {"bytes", block.bytes}, {"layer", block.layer},
              {"tiles", block.holds_tiles}};
}

// Returns the events, each as [lane, layer, begin in ms, end in ms, bytes]. Short neighbouring
// events of a lane are merged.
Json timeline_json(const Simulation& simulation) {
  const Prediction& prediction = simulation.prediction;
  const double slice = prediction.cycles / timeline_slices;
  std::vector<Prediction::Event> events;
  std::map<int, size_t> last_of_lane;
  for (const Prediction::Event& event : prediction.timeline) {
    const auto [last, is_first] = last_of_lane.try_emplace(event.lane, events.size());
    if (!is_first && event.end - events[last->second].begin < slice) {
      events[last->second].end = std::max(events[last->second].end, event.end);
      events[last->second].bytes += event.bytes;
    } else {
      last->second = events.size();
      events.push_back(event);
    }
  }
  return json_array(events, [&](const Prediction::Event& event) {
    return Json::array({event.lane, prediction.rows[event.row].node,
                        simulation.target.milliseconds(event.begin),
                        simulation.target.milliseconds(event.end), event.bytes});
  });
}

Json lanes_json(const Target& target) {
  Json names = Json::array();
  for (int lane = 0; lane < target.units * lanes_per_unit(target); ++lane)
    names.push_back(lane == 1 ? "app. core" : lane_name(target, lane));
  return names;
}

Json picture_json(const DifferingPicture& picture) {
  const auto side = [](const DifferingPicture::Side& own) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(own.jpeg.data());
    return Json{{"jpeg", YAML::EncodeBase64(bytes, own.jpeg.size())}, {"caption", own.caption}};
  };
  return Json{{"image", picture.image},
              {"difference", picture.difference},
              {"ours", side(picture.ours)},
              {"theirs", side(picture.theirs)}};
}

// Escapes every "<", so that no name can end the script element, and removes the indentation.
std::string for_script(const std::string& json) {
  std::string safe;
  bool is_indentation = false;
  for (const char c : json) {
    is_indentation = c == '\n' || (is_indentation && c == ' ');
    if (c == '<') {
      safe += "\\u003c";
    } else if (!is_indentation) {
      safe += c;
    }
  }
  return safe;
}

}  // namespace

std::string report_page(const Report& report, const std::string& title) {
  const Simulation& simulation = report.simulation;
  const Json data = Json{{"title", title},
                         {"target", simulation.target.name},
                         {"latency", simulation.prediction.latency_ms},
                         {"traffic", simulation.prediction.ddr_bytes},
                         {"samples", report.samples},
                         {"threads", report.threads},
                         {"verdict", verdict_of(report)},
                         {"advice", to_json(advise(report))},
                         {"layers", json_array(report.layers, page_row_json)},
                         {"outputs", json_array(report.outputs, output_json)},
                         {"pictures", json_array(report.pictures, picture_json)},
                         {"memories", to_json(simulation.memory)},
                         {"blocks", json_array(report.blocks, block_json)},
                         {"lanes", lanes_json(simulation.target)},
                         {"timeline", timeline_json(simulation)}};
  constexpr std::string_view marker = "REPORT_DATA";
  std::string page = report_template;
  return page.replace(page.find(marker), marker.size(), for_script(json_text(data)));
}

}  // namespace lamina::core
