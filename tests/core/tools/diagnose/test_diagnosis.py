"""`lamina diff` and `lamina report`."""

import json
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

from support.command import compile_model, lamina, lamina_json, refusal, run_model, snr
from support.onnx_builder import Net, run_onnxruntime

MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp;"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A residual network: in f32, in int8, and with a range on `middle` that is far too narrow."""
    folder = tmp_path_factory.mktemp("diagnosis")
    net = Net()
    same = {"kernel": 3, "pads": [1] * 4}
    stem = net.conv(net.input("x", [1, 3, 12, 12]), 3, 8, name="stem", **same)
    stem = net.add("Relu", stem, name="relu")
    y = net.conv(stem, 8, 8, name="middle", **same)
    y = net.add("MaxPool", y, kernel_shape=[3, 3], pads=[1] * 4, name="pool")
    y = net.add("Add", net.conv(y, 8, 8, name=MARKUP, **same), stem, name="sum")
    model = net.save(folder / "net.onnx", net.conv(y, 8, 4, kernel=1, name="head"))
    net.save(folder / "middle.onnx", "middle_out")
    calib = net.random(8, 3, 12, 12)
    np.save(folder / "x.npy", net.random(3, 3, 12, 12))
    compile_model(model, folder / "f32.lam")
    compile_model(model, folder / "int8.lam", calib=calib)
    flags = ["--effort", "fast", "--layer-range", "middle=-0.25,0.25", "--target", "tda4vm"]
    compile_model(model, folder / "bad.lam", *flags, calib=calib)
    return folder


def diff(files, b, *flags):
    return lamina_json("diff", "f32.lam", b, "-i", "x.npy", *flags, cwd=files)


def by_name(result):
    return {layer["name"]: layer for layer in result["layers"]}


def test_figures_are_those_that_numpy_gives(files):
    x = np.load(files / "x.npy")
    [expected], [actual] = run_model(files / "f32.lam", x), run_model(files / "bad.lam", x)
    result = diff(files, "bad.lam")
    for row in result["outputs"][0], by_name(result)["head"]:
        assert row["snr_db"] == pytest.approx(snr(expected, actual), abs=1e-3)
        assert row["max_error"] == pytest.approx(np.abs(expected - actual).max(), rel=1e-5)
    [middle] = run_onnxruntime(files / "middle.onnx", x)
    clipped = np.mean(np.abs(middle) > 0.25)
    assert by_name(result)["middle"]["clipped"] == pytest.approx(clipped, abs=0.01)
    assert by_name(result)["stem"]["fused"] == ["relu"]
    assert result["samples"] == 3


def test_isolate_ranks_first_the_layer_with_a_bad_range_and_blames_no_reader(files):
    worst, *others = diff(files, "bad.lam", "--isolate")["layers"]
    assert worst["name"] == "middle" and worst["snr_db"] < 6
    assert all(layer["equal"] or layer["snr_db"] > 15 for layer in others)
    assert by_name({"layers": others})["pool"]["total_snr_db"] < 6
    table = lamina("diff", "f32.lam", "bad.lam", "-i", "x.npy", "--isolate", cwd=files).stdout
    assert table.splitlines()[1].split()[0] == "middle"


def test_equalised_channels_are_compared_as_the_model_has_them(tmp_path):
    net = Net()
    spread = np.geomspace(0.01, 10, 8, dtype=np.float32).reshape(8, 1, 1, 1)
    x = net.input("x", [1, 3, 8, 8])
    y = net.add("Relu", net.add("Conv", x, net.random(8, 3, 1, 1) * spread, name="wide"))
    y = net.add("Conv", y, net.random(8, 1, 3, 3) / spread, group=8, name="depthwise")
    model = net.save(tmp_path / "net.onnx", y)
    np.save(tmp_path / "x.npy", samples := net.random(16, 3, 8, 8))
    compile_model(model, tmp_path / "f32.lam")
    compile_model(model, tmp_path / "int8.lam", calib=samples)
    for name in "f32", "int8":
        lamina("run", f"{name}.lam", "-i", "x.npy", "--trace", name, cwd=tmp_path)
    assert "equalisation" in (tmp_path / "int8" / "index.json").read_text()
    traced = lamina_json("diff", "f32", "int8", cwd=tmp_path)
    for result in traced, diff(tmp_path, "int8.lam"), diff(tmp_path, "int8.lam", "--isolate"):
        assert all(row["snr_db"] > 25 and row["clipped"] < 0.01 for row in result["layers"])


@pytest.mark.parametrize("flags", [[], ["--raw"]])
def test_traces_give_what_artifacts_give(files, tmp_path, flags):
    for name in "f32", "bad":
        lamina("run", f"{name}.lam", "-i", "x.npy", "--trace", tmp_path / name, *flags, cwd=files)
    traced = by_name(lamina_json("diff", tmp_path / "f32", tmp_path / "bad"))
    for name, row in by_name(diff(files, "bad.lam")).items():
        assert traced[name].pop("fused") == row.pop("fused")
        assert traced[name] == pytest.approx(row)


def test_exact_finds_the_first_layer_and_element(files, tmp_path):
    for executor in "host", "sim":
        flags = ["--raw", "--executor", executor, "--trace", tmp_path / executor]
        lamina("run", "bad.lam", "-i", "x.npy", *flags, cwd=files)
    assert "identical" in lamina("diff", "host", "sim", "--exact", cwd=tmp_path).stdout
    lamina("diff", "bad.lam", "bad.lam", "--exact", "--executor-b", "reference", cwd=files)

    for layer in "head", "middle":
        [path] = (tmp_path / "sim").glob(f"*_{layer}.npy")
        values = np.load(path)
        values[1, 2, 3, 4:6] ^= 1
        np.save(path, values)
    message = refusal("diff", "host", "sim", "--exact", cwd=tmp_path)
    flipped = int(values[1, 2, 3, 4])
    assert 'layer "middle"' in message
    assert f"[1, 2, 3, 4]: {flipped ^ 1} and {flipped} (2 elements differ)" in message


def test_what_cannot_be_compared_is_refused(files, tmp_path):
    net = Net()
    other = net.save(tmp_path / "other.onnx", net.add("Abs", net.input("x", [1, 3, 12, 12])))
    compile_model(other, tmp_path / "other.lam")
    assert "no tensor in common" in refusal("diff", files / "f32.lam", tmp_path / "other.lam")
    assert "two artifacts or two trace folders" in refusal("diff", files / "f32.lam", tmp_path)
    assert "has no index.json" in refusal("diff", tmp_path, tmp_path)
    (tmp_path / "index.json").write_text('{"tensors": [{}]}')
    assert "not the index of a trace" in refusal("diff", tmp_path, tmp_path)
    lamina("diff", tmp_path, tmp_path, "--isolate", status=2)
    assert "would overwrite" in refusal("report", "f32.lam", "-o", "f32.lam", cwd=files)


def report(files, page):
    flags = ["--against", "f32.lam", "-i", "x.npy"]
    return lamina_json("report", "bad.lam", "-o", page, *flags, cwd=files)


def test_the_first_advice_is_a_config_that_mends_the_model(files, tmp_path):
    advice = report(files, tmp_path / "page.html")["advice"][0]
    assert advice["text"].startswith('Widen the range of "middle"')
    (tmp_path / "fix.yaml").write_text(advice["config"])
    flags = ["--config", tmp_path / "fix.yaml", "--calib", files / "x.npy"]
    mended = compile_model(files / "net.onnx", tmp_path / "mended.lam", *flags)
    assert diff(files, mended)["outputs"][0]["snr_db"] > 25


def test_a_layer_that_the_target_does_not_run_is_not_blamed_on_its_hooks(files, tmp_path):
    (tmp_path / "npu.yaml").write_text(
        lamina("target", "show", "tda4vm").stdout + "runs: {layers: [Convert, MaxPool]}\n"
    )
    flags = ["--target", tmp_path / "npu.yaml"]
    artifact = compile_model(files / "net.onnx", tmp_path / "net.lam", *flags)
    advice = lamina_json("report", artifact, "-o", tmp_path / "page.html")["advice"][-1]
    assert "the target's `runs` leaves it out" in advice["text"]


def test_the_advice_finds_a_layer_whose_small_error_the_network_magnifies(tmp_path):
    net = Net()
    # The second layer wants only the channel that 8 bits leave hardly a step.
    sizes = np.float32([500, 1]).reshape(2, 1, 1, 1)
    y = net.add(
        "Conv",
        net.input("x", [1, 2, 8, 8]),
        np.eye(2, dtype=np.float32)[..., None, None] * sizes,
        name="first",
    )
    y = net.add("Conv", y, np.float32([0, 1] * 4).reshape(4, 2, 1, 1), name="second")
    for _ in range(16):
        y = net.conv(y, 4, 4, kernel=1)
    model = net.save(tmp_path / "net.onnx", y)
    np.save(tmp_path / "x.npy", net.random(8, 2, 8, 8))
    flags = ["--calib", tmp_path / "x.npy", "--precision", "int8", "--effort", "fast"]
    compile_model(model, tmp_path / "f32.lam")
    compile_model(model, tmp_path / "bad.lam", *flags)
    advice = report(tmp_path, "page.html")["advice"][0]
    assert advice["text"].startswith('Give more bits to "second"')
    (tmp_path / "fix.yaml").write_text(advice["config"])
    compile_model(model, tmp_path / "mended.lam", *flags, "--config", tmp_path / "fix.yaml")
    before, after = (diff(tmp_path, b)["outputs"][0]["snr_db"] for b in ["bad.lam", "mended.lam"])
    assert after > before + 6


def test_indices_that_change_among_equally_good_values_get_no_layer_blamed(tmp_path):
    net = Net()
    y = net.conv(net.input("x", [1, 4, 32, 32]), 4, 16, kernel=1)
    model = net.save(tmp_path / "net.onnx", net.add("ArgMax", y, axis=1))
    np.save(tmp_path / "x.npy", samples := net.random(16, 4, 32, 32))
    compile_model(model, tmp_path / "f32.lam")
    compile_model(model, tmp_path / "bad.lam", calib=samples)
    result = report(tmp_path, "page.html")
    assert result["accuracy"]["verdict"] == "good"
    assert not any(advice["config"] for advice in result["advice"])
    assert "Go by the verdict" in result["advice"][0]["text"]


def test_clipping_where_a_table_is_flat_is_no_fault(tmp_path):
    net = Net()
    y = net.add("Conv", net.input("x", [1, 2, 8, 8]), net.random(4, 2, 1, 1) * 50, name="loud")
    model = net.save(tmp_path / "net.onnx", net.add("Tanh", y, name="tanh"))
    np.save(tmp_path / "x.npy", samples := net.random(8, 2, 8, 8))
    compile_model(model, tmp_path / "f32.lam")
    compile_model(model, tmp_path / "int16.lam", "--precision", "int16", calib=samples)
    assert by_name(diff(tmp_path, "int16.lam"))["loud"]["clipped"] > 0.5
    both = by_name(diff(tmp_path, "int16.lam", "--isolate"))["loud"]
    assert both["fused"] == ["tanh"] and both["snr_db"] > 40


class Page(HTMLParser):
    """The document as Chromium has it once the scripts have run."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        chromium = shutil.which("chromium") or pytest.skip("needs chromium")
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        flags += [f"--user-data-dir={path.parent / 'profile'}", "--enable-logging=stderr"]
        line = [chromium, *flags, "--dump-dom", path.as_uri()]
        done = subprocess.run(line, capture_output=True, text=True, timeout=300, check=True)
        assert ":CONSOLE" not in done.stderr, done.stderr
        self.feed(done.stdout)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def count(self, tag, kind=""):
        return sum(name == tag and kind in rest.get("class", "") for name, rest in self.tags)


def test_the_page_draws_every_part_and_keeps_names_as_text(files, tmp_path):
    report(files, tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert page.count("tr") == 1 + len(lamina_json("inspect", files / "bad.lam")["layers"])
    assert page.count("polyline") == 1 and page.count("rect", "block") > 0
    assert {MARKUP, "compute", "DMA 0"} <= set(page.texts)
    assert page.count("img") == page.count("figure") > 0 and page.count("script") == 2
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert all(source.startswith("data:image/jpeg;base64,") for source in sources)


def test_the_page_of_500_layers_is_small_and_whole(tmp_path):
    net = Net()
    y = net.input("x", [1, 4, 4, 4])
    for _ in range(500):
        y = net.conv(y, 4, 4, kernel=1)
    artifact = compile_model(net.save(tmp_path / "deep.onnx", y), tmp_path / "deep.lam")
    lamina("report", artifact, "-o", tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 1 << 20
    page = Page(tmp_path / "page.html")
    [data] = [json.loads(text) for text in page.texts if text.startswith('{"title"')]
    assert page.count("tr") == 1 + len(data["layers"]) == 501
