// The bindings of compile(), and of the commands whose results are data.
#include "core/base/files.hpp"
#include "core/base/paths.hpp"
#include "core/driver/compile.hpp"
#include "core/driver/config.hpp"
#include "core/driver/pass_list.hpp"
#include "core/frontends/python/native/bindings.hpp"
#include "core/runtime/linux/context_pool.hpp"
#include "core/tools/diagnose/inspect_model.hpp"
#include "core/tools/diagnose/report.hpp"
#include "core/tools/measure/evaluate.hpp"
#include "core/tools/measure/viewer.hpp"

#include <map>
#include <nlohmann/json.hpp>

namespace lamina::python {
namespace {

using namespace core;

// Converts a lamina._options.Request, which must outlive the result.
CompileOptions to_options(nb::handle request) {
  const DefaultFloatMode float_mode;
  std::vector<Setting> settings;
  for (const nb::handle setting : request.attr("settings")) {
    const auto part = [&](int index) { return nb::cast<std::string>(setting[index]); };
    settings.push_back(part(1).empty() ? make_setting(part(0), part(2))
                                       : Setting{find_option(part(0)).key, part(1), part(2)});
  }
  if (const nb::object config = request.attr("config"); !config.is_none()) {
    settings = flags_over_config(read_config(nb::cast<std::string>(config)), settings);
  }
  CompileOptions options = parse_options(settings);

  std::map<std::string, std::optional<Array>> arrays;
  for (const Source& source : to_sources(nb::cast<nb::list>(request.attr("sources")))) {
    arrays[source.path] = source.values;
  }
  for (Source& source : options.calibration) source.values = arrays[source.path];
  for (Source& source : options.bindings) source.values = arrays[source.path];
  if (const nb::object content = request.attr("content"); !content.is_none()) {
    options.model_bytes = view_of(nb::cast<nb::bytes>(content));
  }
  return options;
}

ContextPool* compile_model(nb::handle request, const Registry& registry, int threads,
                           nb::handle listener) {
  CompileOptions options = to_options(request);
  options.threads = threads;
  check(!options.model.empty(), "there is no model: give one, or a config that names one");
  const InCore in_core;
  return new ContextPool(compile(options, registry, to_feedback(listener)), registry, threads);
}

Inspection inspect_any(const CompileOptions& options, const Registry& registry) {
  const Blob bytes = options.model_bytes ? options.model_bytes : read_file(options.model);
  if (!looks_like_artifact(bytes) && extension_of(options.model) != ".lam") {
    return inspect_model(options, registry);
  }
  const Blob aligned = options.model_bytes ? Blob::copy_of(bytes.data(), bytes.size()) : bytes;
  return inspect(deserialize(aligned, options.model), registry);
}

nb::object inspect_file(nb::handle request, const Registry& registry) {
  const CompileOptions options = to_options(request);
  return to_python(without_gil([&] { return to_json(inspect_any(options, registry)); }));
}

nb::object simulate_model(const ContextPool& pool, const std::optional<std::string>& name,
                          const nb::list& inputs, nb::handle listener) {
  const std::vector<Source> sources = to_sources(inputs);
  return to_python(without_gil([&] {
    const Model& model = pool.model();
    const auto target = name ? std::optional(find_target(*name)) : std::nullopt;
    return to_json(simulate_on(model.artifact(), target, model.registry(), false, sources,
                               to_feedback(listener)));
  }));
}

std::unique_ptr<Runner> open(const ContextPool& pool, const std::string& executor) {
  return std::make_unique<Runner>(pool.model().artifact(), pool.model().registry(),
                                  executor_named(executor), pool.threads());
}

nb::object evaluate_model(const ContextPool& pool, const nb::list& data,
                          const std::vector<int64_t>& labels, const std::string& labels_path,
                          const std::string& class_names, std::optional<int64_t> label_offset,
                          const ContextPool* against, const std::string& executor,
                          nb::handle listener) {
  EvalOptions options{.data = to_sources(data),
                      .labels = labels,
                      .labels_path = labels_path,
                      .class_names = class_names,
                      .label_offset = label_offset};
  return to_python(without_gil([&] {
    const std::unique_ptr<Runner> other = against != nullptr ? open(*against, executor) : nullptr;
    options.against = other.get();
    return to_json(evaluate(*open(pool, executor), options, to_feedback(listener)));
  }));
}

// Returns each image's detections, if the model is a detector, and the pictures that were drawn.
nb::tuple view_images(const ContextPool& pool, const nb::list& images, const std::string& folder,
                      const std::string& class_names, nb::handle listener) {
  const std::vector<Source> sources = to_sources(images);
  std::vector<Array> found;
  const std::vector<std::string> pictures = without_gil([&] {
    const Artifact& artifact = pool.model().artifact();
    const bool detects = FindingReader(artifact).detects();
    check(detects || !folder.empty(), "the model lists no detections: compile it with detector=");
    const Feedback feedback = to_feedback(listener);
    SampleSet samples(input_specs(artifact.graph), sources, feedback);
    samples.hold_to_ranges(artifact.graph);
    Viewer viewer(artifact, samples, {folder, class_names}, feedback);
    const auto take = [&](const SampleResult& result) {
      const Array first = viewer.add(result.outputs)[0];
      if (detects) found.push_back(first);
    };
    run_samples(*open(pool, "host"), samples, false, false, take, feedback);
    return viewer.pictures();
  });
  nb::list detections;
  for (const Array& rows : found) detections.append(to_python(rows));
  return nb::make_tuple(detections, pictures);
}

nb::object diff_models(const ContextPool& a, const std::string& executor_a, const ContextPool& b,
                       const std::string& executor_b, const nb::list& inputs, bool isolate,
                       nb::handle listener) {
  const std::vector<Source> sources = to_sources(inputs);
  return to_python(without_gil([&] {
    return to_json(diff_artifacts(*open(a, executor_a), *open(b, executor_b), sources, isolate,
                                  to_feedback(listener)));
  }));
}

nb::object write_report(const ContextPool& pool, const std::string& path, const std::string& title,
                        const ContextPool* against, const nb::list& inputs,
                        const std::string& class_names, nb::handle listener) {
  const std::vector<Source> sources = to_sources(inputs);
  return to_python(without_gil([&] {
    check_writable(path, report_file);
    const Model& model = pool.model();
    const Report report = gather_report(
        model.artifact(), against != nullptr ? &against->model().artifact() : nullptr, sources,
        model.registry(), pool.threads(), to_feedback(listener), class_names);
    write_file(path, report_file, report_page(report, title));
    return to_json(advise(report));
  }));
}

}  // namespace

void bind_toolchain(nb::module_& module) {
  const nb::arg required;
  const auto or_none = nb::arg().none();
  module.def("compile", compile_model)
      .def("check_options", [](nb::handle request) { to_options(request); })
      .def("list_passes",
           [](const Registry& registry) { return to_python(to_json(list_passes(registry))); })
      .def("inspect", inspect_file)
      .def("simulate", simulate_model, required, or_none, required, required)
      .def("evaluate", evaluate_model, required, required, required, required, required, or_none,
           or_none, required, required)
      .def("view", view_images)
      .def("diff", diff_models)
      .def("diff_traces",
           [](const std::string& a, const std::string& b) {
             return to_python(without_gil([&] { return to_json(diff_traces(a, b)); }));
           })
      .def("report", write_report, required, required, required, or_none, required, required,
           required);
}

}  // namespace lamina::python
