"""Takes a PyTorch module with a custom operator through export, a plugin and int8."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import ArrayLike
from torch import nn

import lamina


class Snake(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, alpha: float) -> None:
        super().__init__()
        self.alpha = alpha

    def forward(self, x: torch.Tensor) -> Any:
        if torch.onnx.is_in_onnx_export():
            # One node, which snake.cpp claims by this name.
            return torch.onnx.ops.symbolic(
                "com.example::Snake", [x], {"alpha": self.alpha}, dtype=x.dtype, shape=x.shape
            )
        return x + torch.sin(self.alpha * x) ** 2 / self.alpha


def noisy_and_clean(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    clean = nn.functional.interpolate(torch.rand(count, 1, 5, 5), size=32, mode="bicubic")
    return clean + 0.1 * torch.randn_like(clean), clean


def train_denoiser() -> nn.Module:
    net = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), Snake(1.5)),
        *(nn.Conv2d(16, 16, 3, padding=1), Snake(0.5)),
        nn.Conv2d(16, 1, 3, padding=1),
    )
    optimizer = torch.optim.Adam(net.parameters(), 3e-3)
    for _ in range(200):
        noisy, clean = noisy_and_clean(8)
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.mse_loss(net(noisy), clean))
        optimizer.step()
    return net.eval()


def build_plugin(folder: Path) -> Path:
    source = Path(__file__).parent
    for line in [
        ["-S", str(source), "-B", str(folder), f"-DCMAKE_PREFIX_PATH={lamina.prefix}"],
        ["--build", str(folder)],
    ]:
        subprocess.run(["cmake", *line], check=True, stdout=subprocess.DEVNULL)
    return folder


def snr_db(expected: ArrayLike, actual: ArrayLike) -> float:
    signal = np.asarray(expected, np.float64)
    return float(10 * np.log10(np.sum(signal**2) / np.sum((signal - np.asarray(actual)) ** 2)))


def main(folder: Path) -> None:
    torch.manual_seed(0)
    net = train_denoiser()
    calibration, _ = noisy_and_clean(64)
    noisy, clean = noisy_and_clean(32)
    with torch.no_grad():
        expected = net(noisy)

    path = folder / "denoiser.onnx"
    torch.onnx.export(net, (noisy[:1],), path, input_names=["x"], verbose=False)
    plugins = build_plugin(folder / "plugin")
    f32 = lamina.compile(path, plugin_path=plugins)
    int8 = lamina.compile(path, plugin_path=plugins, calib=calibration, progress=False)
    for layer in lamina.inspect(int8)["layers"]:
        print(f"{layer['op']:16} {layer['precision']:6} fused: {len(layer['fused'])}")

    options = onnxruntime.SessionOptions()
    lamina.ort.add_provider(options, plugin_path=plugins, calib=calibration, cache=False)
    session = onnxruntime.InferenceSession(path, options)

    frames = noisy.numpy()[:, None]
    results = {
        "Lamina f32": [f32.run(x)[0] for x in frames],
        "Lamina int8": [int8.run(x)[0] for x in frames],
        "ONNX Runtime, int8 on Lamina": [session.run(None, {"x": x})[0] for x in frames],
    }
    print(f"\n{'SNR in dB against':28} {'PyTorch':>8} {'the clean image':>16}")
    print(f"{'PyTorch':28} {'':8} {snr_db(clean, expected):16.1f}")
    for name, outputs in results.items():
        joined = np.concatenate(outputs)
        print(f"{name:28} {snr_db(expected, joined):8.1f} {snr_db(clean, joined):16.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
