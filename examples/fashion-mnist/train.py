"""Trains model.onnx on Fashion-MNIST, in about a minute of one core. Needs PyTorch and onnx.

The images are Zalando Research's (MIT licence), from Debian's dataset-fashion-mnist.
"""

import gzip
from pathlib import Path

import torch

DATA = Path("/usr/share/datasets/fashion-mnist")
EPOCHS = 3
BATCH = 64


def read(name: str, header_bytes: int) -> torch.Tensor:
    content = bytearray(gzip.decompress((DATA / name).read_bytes()))
    return torch.frombuffer(content, dtype=torch.uint8, offset=header_bytes)


def load(split: str) -> tuple[torch.Tensor, torch.Tensor]:
    images = read(f"{split}-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28) / 255
    return images, read(f"{split}-labels-idx1-ubyte.gz", 8).long()


def block(channels: int, filters: int, stride: int) -> list[torch.nn.Module]:
    convolution = torch.nn.Conv2d(channels, filters, 3, stride, padding=1, bias=False)
    return [convolution, torch.nn.BatchNorm2d(filters), torch.nn.ReLU()]


def train(net: torch.nn.Module) -> None:
    images, labels = load("train")
    optimiser = torch.optim.AdamW(net.parameters())
    steps = EPOCHS * -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimiser.zero_grad()
            loss = torch.nn.functional.cross_entropy(net(images[batch]), labels[batch])
            torch.autograd.backward(loss)
            optimiser.step()
            schedule.step()


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    net = torch.nn.Sequential(
        *block(1, 16, stride=2),
        *block(16, 32, stride=1),
        torch.nn.MaxPool2d(2),
        *block(32, 32, stride=1),
        torch.nn.Flatten(),
        torch.nn.Linear(32 * 7 * 7, 10),
    ).to(memory_format=torch.channels_last)
    train(net)

    images, labels = load("t10k")
    with torch.no_grad():
        best = torch.cat([net.eval()(part).argmax(1) for part in images.split(500)])
    print(f"top-1 in PyTorch: {(best == labels).float().mean():.2%}")
    path = Path(__file__).with_name("model.onnx")
    torch.onnx.export(
        net, (images[:1],), path, input_names=["image"], output_names=["scores"], dynamo=False
    )


if __name__ == "__main__":
    main()
