"""The mAP of trained detectors with --detector, by `lamina eval` and by pycocotools.

LAMINA_TEST_DATA=DIR python -m bench.box_accuracy [NAME ...]     # in tests/
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from support.command import compile_model, lamina_json, shared

MODELS = {
    "yolox_nano": (
        "onnx/yolox-nano/yolox_nano.onnx",
        "--detector yolox --channels bgr --resize letterbox --letterbox-anchor top-left "
        "--pad-value 114",
    ),
    "picodet_s": (
        "more/picodet-s-320/picodet_s_320_coco.onnx",
        "--detector nanodet --mean 123.675,116.28,103.53 --scale 1/58.395,1/57.12,1/57.375",
    ),
}


def by_pycocotools(listed: list[dict[str, Any]]) -> float:
    """Judges the boxes that `lamina run` lists."""
    truths: list[dict[str, Any]] = []
    found = []
    for index, entry in enumerate(listed):
        path = Path(entry["image"])
        text = (shared("data/coco/labels/test") / f"{path.stem}.txt").read_text()
        for row in np.array(text.split(), float).reshape(-1, 5):
            box = np.r_[row[1:3] - row[3:] / 2, row[3:]] * (Image.open(path).size * 2)
            truth = {"id": len(truths) + 1, "area": box[2] * box[3], "iscrowd": 0}
            truths.append(truth | {"image_id": index, "category_id": int(row[0]), "bbox": [*box]})
        for each in entry["detections"]:
            left, top, right, bottom = each["box"]
            result = {"bbox": [left, top, right - left, bottom - top], "score": each["score"]}
            found.append(result | {"image_id": index, "category_id": each["class"]})
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {"info": {}, "annotations": truths}
        coco.dataset["images"] = [{"id": i} for i in range(len(listed))]
        coco.dataset["categories"] = [{"id": i} for i in range(80)]
        coco.createIndex()
        judge = COCOeval(coco, coco.loadRes(found), "bbox")
        judge.evaluate()
        judge.accumulate()
        judge.summarize()
    return float(judge.stats[0])


def main() -> None:
    images = shared("data/coco/images")
    print("model        f32  default  pycocotools  agreement")
    for name in sys.argv[1:] or MODELS:
        model, words = shared("models") / MODELS[name][0], MODELS[name][1].split()
        words += ["--resize-filter", "bilinear", "--score-threshold", "0.01"]
        with tempfile.TemporaryDirectory() as folder:
            f32 = compile_model(model, Path(folder) / "f32.lam", *words)
            net = compile_model(
                model, Path(folder) / "net.lam", *words, "--calib", images / "calibration"
            )
            result = lamina_json("eval", net, "--data", images / "test", "--against", f32)
            peer = by_pycocotools(lamina_json("run", net, "-i", images / "test")["images"])
        figures = [100 * x for x in (result["other_map"], result["map"], peer, result["agreement"])]
        print("{:10} {:5.2f} {:8.2f} {:12.2f} {:10.1f}".format(name, *figures), flush=True)


if __name__ == "__main__":
    main()
