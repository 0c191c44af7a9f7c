"""docs/operators.md is written from the registry. With LAMINA_UPDATE_DOCS=1 this test does so."""

import os
from collections import defaultdict

from support.command import SOURCE, lamina_json, shared

PAGE = SOURCE / "docs" / "operators.md"
INTRODUCTION = """# Operators

What the built-in plugins run. This page is generated from `lamina plugin list --json`, by
`LAMINA_UPDATE_DOCS=1 ctest --test-dir build -R operator_table`.

- A function of one tensor, such as Sigmoid, needs only an f32 kernel: in a quantized network it
  becomes an exact table, or a clamp in the layer before it.
- An operator that is *lowered* is written as others, and is quantized and tiled as they are.
- The importers translate [further ONNX operators](importing.md#onnx) and [TFLite's](tflite.md).
- If, Loop, Scan and sequences run only [as far as they can be planned](importing.md#onnx).
- [Built-in layers](layers.md) gives their limits and behaviour.
"""
SECTIONS = {
    "": "ONNX",
    "com.microsoft": "ONNX Runtime's (`com.microsoft`)",
    "caffe": "Caffe",
    "tflite": "TFLite",
    "lamina": "Lamina's own",
}


def with_opsets(entry):
    first, last = entry["first_opset"], entry["last_opset"]
    if last is not None:
        return f"{entry['op']} (opsets {first} to {last})"
    return entry["op"] if first <= 7 else f"{entry['op']} (from opset {first})"


def table(entries):
    layers = {entry["op"] for entry in entries if not entry["rewrite"]}
    rows = defaultdict(set)
    for entry in entries:
        if not entry["rewrite"]:
            kernels = ", ".join(p for p in ("f32", "int8", "int16") if p in entry["hooks"])
            tiled = "yes" if "dataflow" in entry["hooks"] else "no"
            rows[entry["plugin"], kernels, tiled].add(with_opsets(entry))
        elif entry["op"] not in layers:
            rows[entry["plugin"], "lowered", ""].add(entry["op"])
    lines = ["| Plugin | Kernels | Tiled | Operators |", "|---|---|---|---|"]
    for (plugin, kernels, tiled), names in sorted(rows.items()):
        lines.append(f"| `{plugin}` | {kernels} | {tiled} | {', '.join(sorted(names))} |")
    return "\n".join(lines)


def test_the_page_is_current():
    entries = lamina_json("plugin", "list")
    assert {entry["domain"] for entry in entries} == set(SECTIONS)
    page = INTRODUCTION
    for domain, title in SECTIONS.items():
        page += f"\n## {title}\n\n{table([e for e in entries if e['domain'] == domain])}\n"
    if os.environ.get("LAMINA_UPDATE_DOCS"):
        PAGE.write_text(page)
    assert PAGE.read_text() == page, "run this test with LAMINA_UPDATE_DOCS=1"


def test_each_operator_of_the_conformance_suite_is_a_layer_with_dataflow():
    wanted = set(shared("onnx-operators.txt").read_text().split())
    tiled = {entry["op"] for entry in lamina_json("plugin", "list") if "dataflow" in entry["hooks"]}
    assert wanted - tiled == {"QLinearConv", "QLinearMatMul"}  # These import as Conv and MatMul.
