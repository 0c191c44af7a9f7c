"""The provider's cache, and what it refuses."""

import ctypes
import gc
import os
import shutil

import numpy as np
import onnxruntime
import pytest

from support.onnx_builder import Net
from support.package import PLUGINS, lamina, needs_provider, python
from support.provider import Session
from support.small_models import classifier

pytestmark = needs_provider
SAMPLES = np.random.default_rng(0).random((6, 3, 16, 16), np.float32)
X = SAMPLES[:1]


def split_model(folder, seed=0, upper=1):
    net = Net(seed)
    y = net.conv(net.input("x", X.shape), 3, 4, kernel=3)
    y = net.conv(net.add("com.microsoft::Trilu", y, upper=upper), 4, 4, kernel=3)
    return net.save(folder / "net.onnx", y)


def cached(session):
    return [subgraph["cached"] for subgraph in session.subgraphs]


def test_a_second_process_starts_without_calibrating(tmp_path):
    code = """
        import sys, numpy, onnxruntime, lamina
        samples = numpy.random.default_rng(0).random((6, 3, 16, 16), "f")
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 1
        lamina.ort.add_provider(options, calib=samples)
        session = onnxruntime.InferenceSession(sys.argv[1], options)
        print(session.run(None, {"x": samples[:1]})[0].tobytes().hex())
    """
    model = split_model(tmp_path)
    first, second = (python(code, model, XDG_CACHE_HOME=str(tmp_path)) for _ in range(2))
    for stage in ["calibrating", "following samples"]:
        assert stage in first.stderr and stage not in second.stderr
    assert first.stdout == second.stdout
    assert len(list((tmp_path / "lamina").glob("*.lam"))) == 2


def test_the_cache_knows_all_that_a_result_depends_on(tmp_path):
    plugins = shutil.copytree(PLUGINS, tmp_path / "plugins")

    def hits(model=None, **changes):
        keywords = dict(calib=SAMPLES, cache=tmp_path / "cache", plugin_path=plugins) | changes
        return cached(Session(model or split_model(tmp_path), **keywords))

    assert hits() == [False, False]
    assert hits(calib=list(SAMPLES), threads=2) == [True, True]
    assert hits(calib=SAMPLES * 2) == hits(calib=None) == hits(effort="fast") == [False, False]
    assert hits(split_model(tmp_path, seed=1)) == [False, False]
    assert not hits(split_model(tmp_path, upper=0))[1]
    # A new file, as a linker writes: the old one may still be mapped.
    [library] = plugins.glob("*.so")
    content = library.read_bytes()
    library.unlink()
    library.write_bytes(content + b"rebuilt")
    assert hits() == [False, False]


def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path, capfd):
    model, cache = classifier(tmp_path), tmp_path / "cache"
    expected = Session(model, calib=SAMPLES, cache=cache).on(X).tobytes()
    [entry] = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-70] + bytes(range(70)))
    for folder, was_cached in [(cache, False), (cache, True), (entry / "below a file", False)]:
        session = Session(model, calib=SAMPLES, cache=folder)
        assert (cached(session), session.on(X).tobytes()) == ([was_cached], expected)
    assert "a subgraph is not cached" in capfd.readouterr().err


def test_a_full_cache_drops_its_oldest_entries_and_nothing_else(tmp_path):
    names = [f"{'a' * 32}.lam", f"{'b' * 32}.lam", "mine.lam"]
    for age, name in enumerate(names):
        with open(tmp_path / name, "wb") as sparse:
            sparse.truncate(3 << 29)
        os.utime(tmp_path / name, (1e9 - age, 1e9 - age))
    Session(classifier(tmp_path), cache=tmp_path)
    assert [(tmp_path / name).exists() for name in names] == [True, False, True]


@pytest.mark.parametrize(
    "keywords, words",
    [
        (dict(precison="int8"), 'did you mean "precision"'),
        (dict(precision="int8"), "needs samples"),
        (dict(calib=SAMPLES[:, :2]), r'does not fit input "x" \(float32 \[1, 3, 16, 16\]\)'),
        (dict(calib={"y": SAMPLES}), 'no input "y"'),
        (dict(calib="missing.npy"), "missing.npy cannot be read"),
        (dict(shape={"y": [1]}), 'no input "y"'),
        (dict(output="stem"), "output does not apply"),
    ],
)
def test_a_wrong_option_is_an_error_and_no_fallback(tmp_path, keywords, words):
    with pytest.raises(Exception, match=words):
        options = onnxruntime.SessionOptions()
        lamina.ort.add_provider(options, cache=False, **keywords)
        onnxruntime.InferenceSession(classifier(tmp_path), options)


def test_the_samples_files_last_as_long_as_the_session(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    options = onnxruntime.SessionOptions()
    lamina.ort.add_provider(options, calib=iter(SAMPLES), cache=False)
    with pytest.raises(lamina.Error, match="already"):
        lamina.ort.add_provider(options)
    session = onnxruntime.InferenceSession(classifier(tmp_path, batch="N"), options)
    del options
    gc.collect()
    assert session.run(None, {"x": SAMPLES[:2]})[0].shape == (2, 10)
    del session
    gc.collect()
    assert list(scratch.iterdir()) == []


def test_an_old_onnxruntime_is_told_the_version_needed(monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.23.2")
    with pytest.raises(lamina.Error, match="needs ONNX Runtime 1.24 or newer, not 1.23.2"):
        lamina.ort.add_provider(onnxruntime.SessionOptions())


def test_the_library_itself_tells_an_old_onnxruntime():
    """The first entry of OrtApi is CreateStatus, and OrtApiBase is GetApi and GetVersionString."""
    pointer, messages = ctypes.c_void_p, []
    create_status = ctypes.CFUNCTYPE(pointer, ctypes.c_int, ctypes.c_char_p)(
        lambda code, message: messages.append(message) or 1
    )
    api, version = (pointer * 1)(ctypes.cast(create_status, pointer)), ctypes.c_char_p(b"1.23.2")
    functions = [
        ctypes.CFUNCTYPE(pointer, ctypes.c_uint32)(lambda n: ctypes.addressof(api) * (n <= 23)),
        ctypes.CFUNCTYPE(pointer)(lambda: ctypes.cast(version, pointer).value),
    ]
    base = (pointer * 2)(*(ctypes.cast(function, pointer) for function in functions))
    library = ctypes.CDLL(str(lamina.ort.library_path()))
    assert library.CreateEpFactories(b"lamina", base, None, None, 0, None) == 1
    assert messages == [b"Lamina's provider needs ONNX Runtime 1.24 or newer, not 1.23.2"]


def test_a_build_without_the_provider_says_how_to_add_it(tmp_path, monkeypatch):
    monkeypatch.setattr(lamina.ort, "prefix", tmp_path)
    with pytest.raises(lamina.Error, match="micromamba.*LAMINA_ORT_HEADERS"):
        lamina.ort.add_provider(onnxruntime.SessionOptions())
