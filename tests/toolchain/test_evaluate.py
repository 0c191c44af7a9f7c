import numpy as np
import pytest
from PIL import Image

from support.command import compile_model, lamina_json, refusal
from support.onnx_builder import Net

# The model's scores are the 8 pixels of an image. Each entry: its class, and that class's rank.
SAMPLES = [(0, 0), (0, 1), (1, 0), (3, 4), (3, 5)]


def scores(label, rank):
    others = [index for index in range(8) if index != label]
    pixels = np.zeros(8, np.uint8)
    pixels[[*others[:rank], label, *others[rank:]]] = np.arange(80, 0, -10)
    return pixels.reshape(2, 4)


@pytest.fixture
def folder(tmp_path):
    for name in "abcd":
        (tmp_path / "data" / name).mkdir(parents=True)
    for label, rank in SAMPLES:
        Image.fromarray(scores(label, rank)).save(tmp_path / "data" / "abcd"[label] / f"{rank}.png")
    return tmp_path


def artifact(folder, *flags, batch=1, name="net.lam"):
    net = Net()
    model = net.save(folder / "net.onnx", net.add("Flatten", net.input("x", [batch, 1, 2, 4])))
    return compile_model(model, folder / name, *flags)


def figures(*arguments):
    result = lamina_json("eval", *arguments)
    return result["top1"], result["top5"], result["samples"]


@pytest.mark.parametrize("batch", [1, 2])
def test_a_folder_per_class(folder, batch):
    assert figures(artifact(folder, batch=batch), "--data", folder / "data") == (0.4, 0.8, 5)


def test_folders_named_by_number(folder):
    for name, number in zip("abcd", ["0", "1", "10", "3"], strict=True):
        (folder / "data" / name).rename(folder / "data" / number)
    assert figures(artifact(folder), "--data", folder / "data") == (0.4, 0.8, 5)


def test_a_list_with_labels(folder):
    lines = [f"data/{'abcd'[label]}/{rank}.png {label + 7}" for label, rank in SAMPLES]
    (folder / "list.txt").write_text("\n".join(lines))
    line = [artifact(folder), "--data", folder / "list.txt"]
    assert figures(*line, "--label-offset", -7) == (0.4, 0.8, 5)
    assert "b/0.png has the label 8, but the model's classes are 0 to 7" in refusal("eval", *line)


def test_a_list_from_a_spreadsheet(folder):
    lines = [f'"data/{"abcd"[label]}/{rank}.png";{label}.0;' for label, rank in SAMPLES]
    (folder / "list.csv").write_text("\r\n".join(["file;label;", *lines, ";;"]))
    assert figures(artifact(folder), "--data", folder / "list.csv") == (0.4, 0.8, 5)


def test_other_columns_are_not_taken_for_a_missing_file(folder):
    file = f"data/{'abcd'[SAMPLES[0][0]]}/{SAMPLES[0][1]}.png"
    (folder / "list.csv").write_text(f"{file} cat\n3,{file}\n{file},3,checked\nnone.png,3\n")
    message = refusal("eval", artifact(folder), "--data", folder / "list.csv")
    assert all(f"list.csv:{line}: a line should hold a path and" in message for line in (1, 2, 3))
    assert "list.csv:4: there is no file" in message


def test_tensors_with_a_file_of_labels(folder):
    np.save(folder / "x.npy", np.float32([[scores(*sample)] for sample in SAMPLES]))
    line = [artifact(folder), "--data", folder / "x.npy"]
    assert "has no label" in refusal("eval", *line)
    (folder / "labels.txt").write_text("".join(f" {label}\r\n" for label, _ in SAMPLES))
    assert figures(*line, "--labels", folder / "labels.txt") == (0.4, 0.8, 5)
    (folder / "labels.txt").write_text("1\n2\n")
    assert "2 labels for 5 samples" in refusal("eval", *line, "--labels", folder / "labels.txt")


def test_agreement(folder):
    line = [artifact(folder), "--data", folder / "data" / "a", "--against"]
    doubled = lamina_json("eval", *line, artifact(folder, "--scale", 2, name="doubled.lam"))
    assert (doubled["top1"], doubled["samples"]) == (1, 2)
    assert doubled["outputs"][0]["snr_db"] == pytest.approx(20 * np.log10(2))
    assert figures(*line, artifact(folder, "--scale", -1, name="negated.lam")) == (0, 0, 2)
