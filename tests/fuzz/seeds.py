"""Fills a folder for each fuzzer with the small files that tests write: python -m fuzz.seeds DIR

With LAMINA_TEST_DATA, ONNX's node tests add a model and two artifacts for nearly every operator.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import onnx

from support.command import BUILD, SOURCE

GENERATORS = [
    *(f"core/importer/test_{name}.py" for name in ["onnx", "quantized_onnx", "caffe", "tflite"]),
    "core/importer/test_tflite_variables.py",
    "end_to_end/test_state.py",
    "core/io/test_image_formats.py",
    "core/io/test_tensor_files.py",
    "core/driver/test_options.py",
    "core/tools/tidl/test_tidl.py",
    "core/tools/tidl/test_tidl_detectors.py",
    "core/importer/test_detector_files.py",
    "core/tools/measure/test_detections.py",
]
FUZZER_OF = {".npy": "tensor", ".npz": "tensor", ".pb": "tensor", ".txt": "tidl"}
FUZZER_OF |= dict.fromkeys(".jpg .jpeg .mjpg .png .webp .tif .bmp .pbm .pgm .ppm".split(), "image")
# Descriptions of detectors and label files share their extensions with other formats.
DETECTION_SEEDS = ["meta.prototxt", "heads.yaml", "labels/*/*.txt", "names.*", "instances*.json"]
LARGEST_SEED = 12_000
CASES_PER_OPERATOR = 1


def write_node_tests(cases: Path, folder: Path) -> None:
    by_operators = defaultdict(list)
    for case in sorted(cases.glob("test_*")):
        model = onnx.load(case / "model.onnx")
        by_operators[tuple(node.op_type for node in model.graph.node)].append((case, model))
    for group in by_operators.values():
        group.sort(key=lambda each: -len(each[1].graph.node[0].attribute))
        for case, model in group[:CASES_PER_OPERATOR]:
            # Inputs after the first become constants, as weights, shapes and axes are.
            for index, value in list(enumerate(model.graph.input))[1:]:
                constant = onnx.load_tensor(case / f"test_data_set_0/input_{index}.pb")
                constant.name = value.name
                model.graph.initializer.append(constant)
            path = folder / f"{case.name}.onnx"
            onnx.save(model, path)
            line = [BUILD / "bin/lamina", "compile", path, "--threads", "1"]
            line += ["--target", SOURCE / "tests/fuzz/cramped.yaml"]
            calib = ["--calib", case / "test_data_set_0/input_0.pb"]
            for name, flags in {"f32": [], "int8": calib}.items():
                out = ["-o", folder / f"{case.name}-{name}.lam"]
                subprocess.run(list(map(str, line + out + flags)), capture_output=True)


def harvest(folder: Path, corpus: Path) -> None:
    for path in [*folder.rglob("*"), *SOURCE.glob("core/target/*.yaml")]:
        name = FUZZER_OF.get(path.suffix.lower(), path.suffix[1:])
        if any(map(path.match, DETECTION_SEEDS)):
            name = "detection"
        if not (SOURCE / f"tests/fuzz/{name}_fuzzer.cpp").exists() or not path.is_file():
            continue
        seed, net = path.read_bytes(), path.with_suffix(".prototxt")
        if name == "caffemodel" and net.exists():
            seed = net.read_bytes() + b"\0" + seed
        if len(seed) <= LARGEST_SEED:
            (corpus / name).mkdir(parents=True, exist_ok=True)
            (corpus / name / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *GENERATORS]
        subprocess.run([*line, "--basetemp", folder], cwd=SOURCE / "tests")
        if data := os.environ.get("LAMINA_TEST_DATA"):
            write_node_tests(Path(data) / "onnx-conformance", Path(folder))
        harvest(Path(folder), Path(sys.argv[1]))


if __name__ == "__main__":
    main()
