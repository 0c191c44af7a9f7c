// Charts are drawn this wide and scaled to the page. The gutter holds their labels.
const chartWidth = 1200;
const gutter = 76;
const plotWidth = chartWidth - gutter;
const layerWidth = plotWidth / Math.max(report.layers.length, 1);
const layerX = (index) => gutter + index * layerWidth;

const chart = (height, ...parts) => svg("svg", { viewBox: `0 0 ${chartWidth} ${height}` }, ...parts);
const gridLine = (y, words) => [
  svg("line", { class: "grid", x1: gutter, x2: chartWidth, y1: y, y2: y }),
  label(gutter - 6, y + 4, "end", words),
];
const layerTargets = (height, details) => report.layers.map((layer, index) =>
  pickable(rect("column", layerX(index), 0, layerWidth, height), index, details(layer)));

function drawErrors() {
  const compared = [...report.layers.entries()].filter(([, layer]) => layer.total);
  byId("error-section").hidden = !compared.length;
  const finite = compared.flatMap(([, l]) => [snrOf(l.total), snrOf(l.own)]).filter(Number.isFinite);
  const high = Math.min(Math.ceil(largest(finite, 30) / 10) * 10, 160);
  const low = Math.max(Math.floor(-largest(finite.map((snr) => -snr)) / 10) * 10, -40);
  const y = (snr) => 10 + ((high - Math.min(Math.max(snr, low), high)) / (high - low)) * 160;
  const x = (index) => layerX(index + 0.5);
  const grid = [];
  for (let snr = low; snr <= high; snr += high - low > 80 ? 20 : 10) {
    grid.push(...gridLine(y(snr), `${snr} dB`));
  }
  const points = compared.map(([index, layer]) => `${x(index)},${y(snrOf(layer.total))}`).join(" ");
  byId("error").append(chart(180, grid,
    svg("polyline", { class: "curve", points }),
    compared.filter(([, layer]) => !layer.own.equal).map(([index, layer]) =>
      svg("circle", { class: "own", cx: x(index), cy: y(snrOf(layer.own)), r: 2.5 })),
    layerTargets(180, (l) => (l.total ? `SNR ${snrText(l.total)}, own ${snrText(l.own)}` : ""))));
}

function drawTimes() {
  byId("time-note").append(html("b", { class: "total" }, "Measured on the host"), ", and ",
    html("b", { class: "tiles" }, `estimated for ${report.target}`), ".");
  for (const [field, kind] of [["host", "total"], ["target", "tiles"]]) {
    const longest = largest(report.layers.map((layer) => layer[field])) || 1;
    const bars = report.layers.map((layer, index) => {
      const height = (layer[field] / longest) * 56;
      return rect(kind, layerX(index + 0.1), 66 - height, layerWidth * 0.8, height);
    });
    byId("time").append(chart(76, gridLine(10, `${short(longest)} ms`), gridLine(66, "0"), bars,
      layerTargets(76, (layer) => `${short(layer[field])} ms`)));
  }
}

function drawMemory() {
  const groupWidth = plotWidth / (largest(report.blocks.map((block) => block.last)) + 1);
  report.memories.forEach((memory, index) => {
    const blocks = report.blocks.filter((block) => block.memory === index);
    byId("memory").append(html("p", {},
      `${memory.name}: ${bytes(memory.used_bytes)} of ${bytes(memory.size_bytes)} used`));
    if (!blocks.length) return;
    const top = largest(blocks.map((block) => block.offset + block.bytes), 1);
    const y = (address) => 120 - (address / top) * 110;
    const shapes = blocks.map((block) => pickable(
      rect(block.tiles ? "block tiles" : "block total", gutter + block.first * groupWidth,
        y(block.offset + block.bytes), (block.last - block.first + 1) * groupWidth,
        Math.max(y(0) - y(block.bytes), 1)),
      block.layer, `${bytes(block.bytes)} at ${block.offset}`));
    byId("memory").append(chart(128, gridLine(y(top), bytes(top)), gridLine(y(0), "0"), shapes));
  });
}

function drawTimeline() {
  const zoom = 2 ** byId("zoom").value;
  const lanes = [...new Set(report.timeline.map(([lane]) => lane))].sort((a, b) => a - b);
  const laneName = (lane) => report.lanes[lane];
  const width = (byId("timeline").clientWidth || chartWidth) * zoom;
  const x = (ms) => gutter + (ms / (report.latency || 1)) * (width - gutter);
  const y = (lane) => 20 + lanes.indexOf(lane) * 22;
  const tickCount = Math.round(8 * zoom);
  const ticks = Array.from({ length: tickCount }, (_, i) => (report.latency * i) / tickCount);
  const events = report.timeline.map(([lane, layer, begin, end, moved]) => pickable(
    rect(`${moved ? "tiles" : "total"} ${layer % 2 ? "alternate" : ""}`, x(begin), y(lane),
      Math.max(x(end) - x(begin), 0.8), 18),
    layer, `${short(end - begin)} ms` + (moved ? `, ${bytes(moved)}` : "")));
  byId("timeline").replaceChildren(svg("svg", { width, height: 24 + lanes.length * 22 },
    ticks.map((ms) => label(x(ms), 12, "start", `${Number(ms.toPrecision(4))} ms`)),
    lanes.map((lane) => label(gutter - 6, y(lane) + 13, "end", laneName(lane))), events));
}
