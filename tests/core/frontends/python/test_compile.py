"""Keywords mean what flags mean, and results are what the commands print."""

import itertools
import json
import math
import os
import signal
import threading

import numpy as np
import onnx
import pytest
from PIL import Image

from support import command
from support.command import compile_model, lamina_json, refusal
from support.onnx_builder import Net
from support.package import PLUGINS, lamina, needs_package, python
from support.small_models import classifier

pytestmark = [needs_package, pytest.mark.filterwarnings("ignore::UserWarning")]
SAMPLES = np.random.default_rng(0).random((6, 3, 16, 16), np.float32)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return classifier(tmp_path_factory.mktemp("source"), batch="N")


@pytest.fixture(scope="module")
def f32(source):
    return compile_model(source, source.with_name("f32.lam"))


@pytest.fixture(scope="module")
def int8(source):
    return compile_model(source, source.with_name("int8.lam"), calib=SAMPLES)


def test_a_model_is_a_path_its_bytes_or_a_proto(source, f32):
    content = source.read_bytes()
    for given in [source, str(source), content, memoryview(content), onnx.load(source)]:
        assert bytes(lamina.compile(given)) == f32.read_bytes()
    with pytest.raises(TypeError, match="a path, bytes or an onnx.ModelProto, not int"):
        lamina.compile(3)


def one_buffer():
    buffer = np.empty_like(SAMPLES[0])
    for sample in SAMPLES:
        buffer[...] = sample
        yield buffer


FORMS = {
    "array": lambda: SAMPLES,
    "list": lambda: list(SAMPLES[:, None]),
    "uneven batches": lambda: [SAMPLES[:4], SAMPLES[4:]],
    "by name": lambda: {"x": SAMPLES},
    "list by name": lambda: {"x": list(SAMPLES)},
    "dicts": lambda: ({"x": x[None]} for x in SAMPLES),
    "tuples": lambda: [(x,) for x in SAMPLES],
    "tuples of batches": lambda: [(SAMPLES[:3],), (SAMPLES[3:],)],
    "one buffer": one_buffer,
    "float64": lambda: SAMPLES.astype(">f8"),
    "nested lists": SAMPLES.tolist,
    "fortran": lambda: np.asfortranarray(SAMPLES),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_samples_gives_the_same_artifact(source, int8, form):
    assert bytes(lamina.compile(source, calib=FORMS[form]())) == int8.read_bytes()


def test_an_endless_iterator_ends_at_the_count(source, int8):
    compiled = lamina.compile(source, calib=itertools.cycle(SAMPLES), calib_count=len(SAMPLES))
    assert bytes(compiled) == int8.read_bytes()


def test_samples_of_two_inputs(tmp_path):
    net = Net()
    path = net.save(tmp_path / "net.onnx", net.add("Mul", *(net.input(n, [1, 5]) for n in "ab")))
    a, b = net.random(4, 5), net.random(4, 5, deviation=9)
    expected = compile_model(path, tmp_path / "net.lam", calib=[a, b]).read_bytes()
    pairs = list(zip(a[:, None], b[:, None], strict=True))
    for calib in [[a, b], {"b": b, "a": a}, pairs, [dict(b=y, a=x) for x, y in pairs]]:
        assert bytes(lamina.compile(path, calib=calib)) == expected

    np.save(tmp_path / "b.npy", b[:1])
    bound = compile_model(path, tmp_path / "net.lam", "--bind", f"b={tmp_path / 'b.npy'}")
    assert bytes(lamina.compile(path, bind={"b": b[:1]})) == bound.read_bytes()


@pytest.mark.parametrize(
    "keywords, flags",
    [
        (dict(precision="int16", effort="fast"), "--precision int16 --effort fast"),
        (dict(precision=None, require_exact=False), ""),
        (dict(shape=(2, 3, 16, 16)), "--shape 2x3x16x16"),
        (dict(shape={"x": np.array([2, 3, 16, 16])}), "--shape x=2x3x16x16"),
        (dict(mean=[1, 2.5, 3], scale=1 / 255), "--mean 1,2.5,3 --scale 1/255"),
        (dict(input_format="bgr", mean=np.float32(7)), "--input-format bgr --mean 7"),
        (dict(output=["relu", "pool"]), "--output relu --output pool"),
        (dict(target="am62a", calib_count=2), "--target am62a --calib-count 2"),
        (
            dict(layers={"/head/*": {"precision": "int16"}, "pool": {"range": (-8, 8)}}),
            "--layer-precision /head/*=int16 --layer-range pool=-8,8",
        ),
    ],
)
def test_keywords_are_the_flags(source, tmp_path, keywords, flags):
    photos = tmp_path / "my photos"
    photos.mkdir()
    for i, sample in enumerate(SAMPLES):
        Image.fromarray(np.uint8(sample.transpose(1, 2, 0) * 255)).save(photos / f"{i}.png")
    theirs = compile_model(source, tmp_path / "net.lam", "--calib", photos, *flags.split())
    assert bytes(lamina.compile(source, calib=photos, **keywords)) == theirs.read_bytes()


def test_keywords_win_over_a_config(source, int8, tmp_path):
    config = tmp_path / "net.yaml"
    config.write_text(f"model: {source}\nprecision: int16\ncalib: missing.npy\n")
    compiled = lamina.compile(config=config, precision="auto", calib=SAMPLES)
    assert bytes(compiled) == int8.read_bytes()


def test_every_declared_keyword_is_a_flag():
    usage = command.lamina("compile", "--help").stdout
    flags = [f"--{key.replace('_', '-')} " for key in lamina.Options.__annotations__]
    assert [flag for flag in flags if flag not in usage] == ["--layers "]


@pytest.mark.parametrize(
    "keywords, words",
    [
        (dict(precison="int8"), 'no option "precison": did you mean "precision"'),
        (dict(precision="int4"), r'takes auto\|f32\|int8\|int16\|mixed, not "int4"'),
        (dict(precision="int8"), "needs samples"),
        (dict(calib=[]), "calib is empty"),
        (dict(calib=[SAMPLES, SAMPLES[0, 0]]), r"calib\[1\] has the shape \[16, 16\], which does"),
        (dict(calib={"y": SAMPLES}), 'no input "y"'),
        (dict(calib=SAMPLES * np.nan), "calib"),
        (dict(calib=SAMPLES * 1j), "calib must hold floats, integers or bool, but holds complex"),
        (dict(calib=[SAMPLES, None]), r"calib\[1\] must be a path, an array or several, not None"),
        (dict(calib=np.zeros((1,) * 9)), "9 axes, and the limit is 8"),
        (dict(calib=SAMPLES, layers={"stme": {"precision": "f32"}}), "matches no layer"),
        (dict(layers={"stem": "int16"}), "layers must be like"),
        (dict(threads=-1), "threads takes a whole number from 0 to 1024"),
    ],
)
def test_a_wrong_keyword_is_told_what_was_expected(source, keywords, words):
    with pytest.raises(lamina.Error, match=words):
        lamina.compile(source, **keywords)


def test_a_refusal_has_the_command_lines_words(tmp_path):
    net = Net()
    y = net.add("com.acme::Gate", net.add("com.acme::Warp", net.input("x", [1, "H"])))
    path = net.save(tmp_path / "net.onnx", y)
    with pytest.raises(lamina.Error) as caught:
        lamina.compile(path)
    assert refusal("compile", path, "-o", tmp_path / "net.lam") == f"error: {caught.value}\n"
    assert lamina.inspect(path)["problems"] == caught.value.problems
    assert len(caught.value.problems) == 3
    assert len(lamina.inspect(path, shape="1x4", plugin_path=[PLUGINS])["problems"]) == 1


def test_a_rebuilt_plugin_is_loaded_while_the_old_one_is_in_use(tmp_path):
    net = Net()
    path = net.save(tmp_path / "net.onnx", net.add("com.acme::Gate", net.input("x", [2])))
    [content] = [library.read_bytes() for library in PLUGINS.glob("*.so")]
    models, library = [], tmp_path / "libacme.so"
    for name in [b"acme", b"akme"]:
        library.unlink(missing_ok=True)
        library.write_bytes(content.replace(b"\0acme\0", b"\0" + name + b"\0"))
        models.append(lamina.compile(path, plugin_path=library))
    plugins = [layer["plugin"] for model in models for layer in lamina.inspect(model)["layers"]]
    assert [name for name in plugins if not name.startswith("lamina.")] == ["acme", "akme"]


def test_warnings_point_at_the_caller(source, tmp_path):
    with pytest.warns(lamina.LaminaWarning) as seen:
        lamina.compile(source, calib_format="random", plugin_path=tmp_path / "missing")
    assert [each.filename for each in seen] == [__file__] * 2
    assert "is skipped" in str(seen[0].message) and "random values" in str(seen[1].message)


def test_progress_is_shown_or_handed_over(source, capsys):
    lamina.compile(source, calib=SAMPLES)
    assert "calibrating: 6/6\n" in capsys.readouterr().err
    calls = []
    lamina.compile(source, calib=SAMPLES, progress=False)
    lamina.compile(
        source, calib=SAMPLES, progress=lambda *call: calls.append((*call, threading.get_ident()))
    )
    assert capsys.readouterr().err == ""
    assert ("calibrating", 6, 6, threading.get_ident()) in calls


def test_ctrl_c_ends_a_compilation_and_its_work(tmp_path):
    net = Net()
    path = net.save(tmp_path / "net.onnx", net.conv(net.input("x", [1, 64, 64, 64]), 64, 64, 3))
    minutes_of_samples = [net.random(1, 64, 64, 64)] * 50_000

    def interrupt(stage, done, total):
        if done == 1:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        lamina.compile(path, calib=minutes_of_samples, threads=1, progress=interrupt)
    for thread in threading.enumerate():
        if thread.name == "lamina":
            thread.join(30)
            assert not thread.is_alive()


def like_json(data):
    return json.loads(json.dumps(data), parse_constant=lambda _: None)


def test_inspect_and_simulate_are_the_commands_json(source, int8):
    expected = lamina_json("inspect", int8)
    assert [lamina.inspect(x) for x in [int8, int8.read_bytes(), lamina.load(int8)]] == [
        expected
    ] * 3
    assert lamina.inspect(source.read_bytes()) == lamina_json("inspect", source)
    assert lamina.simulate(int8) == lamina_json("simulate", int8)
    targets = ["tda4vm", "am62a"]
    assert lamina.simulate(lamina.load(int8), targets) == lamina_json(
        "simulate", int8, "--target", *targets
    )


def test_simulate_counts_transfers_on_the_inputs(tmp_path):
    net = Net()
    y = net.add("GridSample", net.random(1, 8, 40, 40), net.input("grid", [1, 10, 10, 2]))
    model = lamina.compile(net.save(tmp_path / "net.onnx", y), target="am62a")
    inside, outside = (
        lamina.simulate(model, inputs=np.full((1, 10, 10, 2), at, np.float32)) for at in (0.3, 5)
    )
    assert inside["ddr_bytes"] - outside["ddr_bytes"] == 100 * 4 * 8 * 4


def test_eval_counts_the_right_answers(f32, int8):
    model = lamina.load(f32)
    labels = np.array([model.run(x[None])[0].argmax() for x in SAMPLES])
    labels[:2] = (labels[:2] + 1) % 10
    result = lamina.eval(model, SAMPLES, labels)
    assert (result["top1"], result["samples"]) == (4 / 6, 6)
    assert lamina.eval(f32, iter(SAMPLES), against=model)["outputs"][0]["snr_db"] == math.inf
    with pytest.raises(lamina.Error, match="5 labels for 6 samples"):
        lamina.eval(int8, SAMPLES, labels[:5])
    with pytest.raises(lamina.Error, match="whole numbers"):
        lamina.eval(int8, SAMPLES, labels + 0.5)


def test_diff_and_report(f32, int8, tmp_path):
    np.save(tmp_path / "x.npy", SAMPLES)
    expected = lamina_json("diff", f32, int8, "-i", tmp_path / "x.npy", "--isolate")
    assert like_json(lamina.diff(f32, lamina.load(int8), SAMPLES, isolate=True)) == expected
    assert lamina.diff(int8, int8, SAMPLES, executor_b="reference")["exact"]

    for artifact in [f32, int8]:
        command.lamina(
            "run", artifact, "-i", tmp_path / "x.npy", "--trace", tmp_path / artifact.stem
        )
    traces = tmp_path / "f32", tmp_path / "int8"
    assert like_json(lamina.diff(*traces)) == lamina_json("diff", *traces)

    advice = lamina.report(int8, tmp_path / "page.html", SAMPLES, against=f32)
    assert "/head/conv" in (tmp_path / "page.html").read_text() and isinstance(advice, list)
    with pytest.raises(lamina.Error, match="would overwrite"):
        lamina.report(int8, int8)


def test_the_package_has_the_command():
    printed = python("from lamina.__main__ import main; main()", "--version").stdout
    assert lamina.__version__ in printed
    assert (lamina.prefix / "lib/cmake/Lamina/LaminaConfig.cmake").exists()


def test_arrays_are_checked_as_files_are(tmp_path):
    source = classifier(tmp_path)
    pixels = np.random.default_rng(0).integers(0, 256, (8, 3, 16, 16)).astype(np.float32)
    with pytest.raises(lamina.Error, match="plain pixels"):
        lamina.compile(source, calib=pixels, mean=127.5, scale=1 / 127.5, progress=False)
    with pytest.raises(lamina.Error, match=r"last \(NHWC\)"):
        lamina.compile(source, calib=np.moveaxis(pixels, 1, -1), progress=False)

    np.savez(tmp_path / "data.npz", x=pixels / 255)
    model = lamina.compile(source, calib=tmp_path / "data.npz", progress=False)
    with np.load(tmp_path / "data.npz") as archive:
        assert bytes(lamina.compile(source, calib=archive, progress=False)) == bytes(model)
    with pytest.raises(lamina.Error, match="clipped"):
        lamina.eval(model, pixels, against=model, progress=False)
