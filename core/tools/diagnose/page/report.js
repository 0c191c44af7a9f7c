function drawAdvice() {
  for (const { text, config, layer } of report.advice) {
    const link = html("a", { href: "#layers" }, "Show the layer");
    link.addEventListener("click", (event) => {
      event.preventDefault();
      showLayer(layer);
    });
    byId("advice").append(html("li", {}, text, " ", layer >= 0 ? link : [],
      config ? html("pre", {}, config) : []));
  }
}

function drawSummary() {
  const worstFirst = [...report.outputs].sort((a, b) => snrOf(a.total) - snrOf(b.total) || 0);
  const figures = [
    ...worstFirst.slice(0, 4).map(({ name, total }) => [`SNR of ${name}, dB`, snrText(total)]),
    ["Layers", report.layers.length],
    [`Host (threads: ${report.threads})`,
      `${short(report.layers.reduce((sum, layer) => sum + layer.host, 0))} ms`],
    [`Estimated for ${report.target}`, `${short(report.latency)} ms`],
    ["External traffic", bytes(report.traffic)],
    ["Samples", report.samples],
  ];
  build(byId("summary"), {}, figures.map(([name, value]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, String(value)))));
}

document.title = `${report.title}: Lamina report`;
byId("title").textContent = report.title;
byId("verdict").textContent = report.verdict;
drawAdvice();
drawSummary();
drawPictures();
drawErrors();
drawTimes();
drawLayers();
drawMemory();
drawTimeline();
byId("zoom").addEventListener("change", drawTimeline);
