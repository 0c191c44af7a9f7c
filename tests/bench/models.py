"""Finds the models, and exports torchvision's with seeded weights."""

import hashlib
import os
import sys
from pathlib import Path

from runners import Unavailable, run

TORCHVISION = [
    "resnet18",
    "resnet50",
    "mobilenet_v2",
    "squeezenet1_1",
    "mobilenet_v3_small",
    "efficientnet_b0",
    "regnet_x_400mf",
    "shufflenet_v2_x1_0",
]
SHARED = {"yolox-nano": "yolox_nano.onnx", "vittrack": "vitTracker.onnx"}


def expand(names: list[str]) -> list[str]:
    return [each for name in names for each in (TORCHVISION if name == "eight" else [name])]


def find(name: str, folder: Path) -> Path:
    if name in SHARED:
        if not (root := os.environ.get("LAMINA_TEST_DATA")):
            raise Unavailable("it lies in the folder that LAMINA_TEST_DATA names, which is not set")
        path = Path(root) / "models" / "onnx" / name / SHARED[name]
    elif name.endswith(".onnx"):
        path = Path(name)
    else:
        path = folder / f"{name}.onnx"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            run(sys.executable, __file__, name, path)
    if not path.is_file():
        raise Unavailable(f"{path} does not exist")
    return path.resolve()


def cache_folder(model: Path, cache: Path) -> Path:
    """For what is made from this version of the model."""
    version = hashlib.sha256(f"{model} {model.stat().st_mtime_ns}".encode()).hexdigest()[:8]
    folder = cache.resolve() / f"{model.stem}-{version}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def export(name: str, path: Path) -> None:
    import torch
    import torchvision

    torch.manual_seed(0)
    options = {"aux_logits": False, "init_weights": True} if name == "googlenet" else {}
    model = torchvision.models.get_model(name, **options)
    # With the statistics of one batch the signal neither dies nor explodes, as in a trained net.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(2, 3, 224, 224))
    partial = path.with_suffix(".partial")
    torch.onnx.export(
        model.eval(),
        (torch.zeros(1, 3, 224, 224),),
        str(partial),
        dynamo=False,
        opset_version=17,
        input_names=["input"],
        output_names=["output"],
    )
    partial.replace(path)


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
