"""Models with state, from the option to each executor and each front end."""

import ctypes
import pickle

import numpy as np
import pytest

from support import package
from support.command import (
    BUILD,
    compile_model,
    lamina,
    lamina_json,
    refusal,
    run_model,
    shared,
    snr,
)
from support.onnx_builder import Net
from support.streams import STREAMS, closed_loop
from support.targets import target

STATE = ["--state", "h=next_out"]


def running_sum(path):
    """y = 2 * (the sum of all inputs so far)"""
    net = Net()
    total = net.add("Add", net.input("x", [1, 3]), net.input("h", [1, 3]), name="next")
    return net.save(path, net.add("Add", total, total, name="twice"), total)


@pytest.fixture
def summer(tmp_path):
    return compile_model(running_sum(tmp_path / "net.onnx"), tmp_path / "net.lam", *STATE)


X = np.arange(12, dtype=np.float32).reshape(4, 3)
SUMS = 2 * X.cumsum(0)


@pytest.mark.parametrize("executor", ["host", "reference", "sim"])
def test_the_pair_leaves_the_inputs_and_outputs_and_is_carried(tmp_path, executor):
    flags = [*STATE, "--target", target(tmp_path, "16KiB")]
    artifact = compile_model(running_sum(tmp_path / "net.onnx"), tmp_path / "net.lam", *flags)
    facts = lamina_json("inspect", artifact)
    names = [[row["name"] for row in facts[key]] for key in ("inputs", "outputs", "states")]
    assert names == [["x"], ["twice_out"], ["h"]]
    traced = ["--executor", executor, "--trace", tmp_path / "trace"]
    np.testing.assert_equal(run_model(artifact, X, *traced), [SUMS])


def test_a_file_is_a_sequence_and_so_is_a_folder_of_single_samples(summer, tmp_path):
    for name, parts in ("halves", 2), ("singles", 4):
        (tmp_path / name).mkdir()
        for index, part in enumerate(np.split(X, parts)):
            np.save(tmp_path / name / f"{index}.npy", part)
        lamina("run", summer, "-i", name, "-o", f"{name}-out", cwd=tmp_path)
    np.testing.assert_equal(np.load(tmp_path / "singles-out/output_0.npy"), SUMS)
    restarted = np.concatenate([SUMS[:2], SUMS[2:] - SUMS[1]])
    np.testing.assert_equal(np.load(tmp_path / "halves-out/output_0.npy"), restarted)


def test_the_order_that_is_assumed_of_a_folder_is_told(summer, tmp_path):
    (tmp_path / "frames").mkdir()
    for index in range(11):
        np.save(tmp_path / "frames" / f"{index}.npy", X[:1])
    said = lamina("run", summer, "-i", "frames", cwd=tmp_path).stderr
    assert "run as one sequence, by name: 0.npy, 1.npy, 10.npy, ..." in said
    (tmp_path / "list.txt").write_text("".join(f"frames/{index}.npy\n" for index in range(11)))
    assert "warning" not in lamina("run", summer, "-i", "list.txt", cwd=tmp_path).stderr


def test_files_with_labels_are_independent(summer, tmp_path):
    """Alone, each sample gives its own class. After the first, every sum would give class 0."""
    samples = np.diag(np.float32([9, 2, 1]))
    (tmp_path / "flat").mkdir()
    for label, sample in enumerate(samples):
        (tmp_path / f"classes/{label}").mkdir(parents=True)
        for name in f"classes/{label}/x.npy", f"flat/{label}.npy":
            np.save(tmp_path / name, sample)
    np.save(tmp_path / "all.npy", samples)
    (tmp_path / "list.txt").write_text("flat/0.npy 0\nflat/1.npy 1\nflat/2.npy 2\n")
    (tmp_path / "labels.txt").write_text("0\n1\n2\n")
    for data in ["classes"], ["list.txt"], ["flat", "--labels", "labels.txt"]:
        result = lamina_json("eval", summer, "--against", summer, "--data", *data, cwd=tmp_path)
        assert (result["top1"], result["other_top1"]) == (1, 1)
    lamina("run", summer, "-i", "classes", "-o", "out", cwd=tmp_path)
    np.testing.assert_equal(np.load(tmp_path / "out/output_0.npy"), 2 * samples)

    done = lamina("eval", summer, "--data", "all.npy", "--labels", "labels.txt", cwd=tmp_path)
    assert "all.npy[1] begins where the one before ended" in done.stderr
    line = ["compile", "net.onnx", *STATE, "-o", "int8.lam", "--calib"]
    assert "begins with a fresh state" in lamina(*line, "classes", cwd=tmp_path).stderr
    assert "fresh state" not in lamina(*line, "all.npy", cwd=tmp_path).stderr


def test_states_may_be_each_other_s_next_values_and_outputs_too(tmp_path):
    net = Net()
    x, a, b = (net.input(name, [1, 3]) for name in "xab")
    model = net.save(tmp_path / "net.onnx", net.add("Add", x, b, name="sum"))
    flags = ["--state", "a=sum_out", "--state", "b=a", "--output", "sum_out"]
    every_other = X + np.concatenate([np.zeros((2, 3)), X[:2]])
    for calib in (), X:
        artifact = compile_model(model, tmp_path / "net.lam", *flags, calib=calib)
        for executor in "host", "reference", "sim":
            [actual] = run_model(artifact, X, "--executor", executor)
            np.testing.assert_allclose(actual, every_other, atol=0.2)


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--state", "g=next_out"], 'there is no input "g"'),
        (["--state", "h=nxt_out"], 'no tensor or layer "nxt_out"'),
        ([*STATE, "--state", "h=twice_out"], '"h" is given twice'),
        ([*STATE, "--state", "x=twice_out"], "leaves the model no output"),
        ([*STATE, "--shape", "x=2x3"], 'state "h" is float32 [1, 3], but its next value'),
    ],
)
def test_a_wrong_pair_is_refused(tmp_path, flags, message):
    model = running_sum(tmp_path / "net.onnx")
    assert message in refusal("compile", model, "-o", tmp_path / "net.lam", *flags)


def test_error_that_builds_up_is_seen_and_mended(tmp_path):
    """Each step adds less than half of an 8-bit step to the state, which then never moves."""
    model = running_sum(tmp_path / "net.onnx")
    sequence = np.random.default_rng(0).uniform(0.9, 1.1, (1000, 3)).astype(np.float32)
    np.save(tmp_path / "x.npy", sequence)
    exact = compile_model(model, tmp_path / "f32.lam", *STATE)
    narrow = compile_model(
        model, tmp_path / "int8.lam", *STATE, "--layer-precision", "*=int8", calib=sequence
    )
    assert lamina_json("inspect", narrow)["accuracy"]["verdict"] == "poor"
    measured = [
        lamina_json("eval", narrow, "--data", tmp_path / "x.npy", "--against", exact),
        lamina_json("diff", exact, narrow, "-i", tmp_path / "x.npy", "--isolate"),
    ]
    assert [result["outputs"][0]["snr_db"] < 3 for result in measured] == [True, True]

    chosen = compile_model(model, tmp_path / "auto.lam", *STATE, calib=sequence)
    assert lamina_json("inspect", chosen)["accuracy"]["verdict"] == "good"
    assert snr(2 * sequence.cumsum(0), run_model(chosen, sequence)[0]) > 26


def test_contexts_in_c_keep_separate_state(summer):
    c = ctypes.CDLL(str(BUILD / "lib" / "liblamina_runtime.so"))
    c.lamina_state_bytes.restype, c.lamina_last_error.restype = ctypes.c_int64, ctypes.c_char_p
    model, first, second = (ctypes.c_void_p() for _ in range(3))
    assert c.lamina_model_load(bytes(summer), None, ctypes.byref(model)) == 0
    x, y = np.zeros(3, np.float32), np.zeros(3, np.float32)
    for context in first, second:
        assert c.lamina_context_create(model, 1, ctypes.byref(context)) == 0
        assert c.lamina_bind_input(context, 0, x.ctypes, None) == 0
        assert c.lamina_bind_output(context, 0, y.ctypes, None) == 0

    def step(context, value):
        x[:] = value
        assert c.lamina_run(context) == 0
        return y[0] / 2

    assert [step(first, 1), step(second, 10), step(first, 2), step(second, 20)] == [1, 10, 3, 30]
    assert (c.lamina_input_count(model), c.lamina_state_bytes(model)) == (1, 12)
    saved = ctypes.create_string_buffer(12)
    assert c.lamina_save_state(first, saved, ctypes.c_size_t(12)) == 0
    assert c.lamina_reset(first) == 0
    assert c.lamina_restore_state(first, saved, ctypes.c_size_t(8)) != 0
    assert b"has 12 bytes, not 8" in c.lamina_last_error()
    assert c.lamina_restore_state(second, saved, ctypes.c_size_t(12)) == 0
    assert [step(first, 5), step(second, 5)] == [5, 8]
    assert c.lamina_bind_input(first, 1, x.ctypes, None) != 0
    for context in first, second:
        c.lamina_context_free(context)
    c.lamina_model_free(model)


@package.needs_package
def test_python_carries_the_state_across_executors(tmp_path):
    model = package.lamina.compile(running_sum(tmp_path / "net.onnx"), state={"h": "next_out"})
    assert [(state.name, state.shape) for state in model.states] == [("h", (1, 3))]

    def step(model, value, **how):
        return model.run(np.full((1, 3), value, np.float32), **how)[0][0, 0] / 2

    assert [step(model, 1, executor=each) for each in ("host", "sim", "reference")] == [1, 2, 3]
    other, copied, saved = (
        model.new_context(),
        pickle.loads(pickle.dumps(model)),
        model.save_state(),
    )
    assert model.trace(X[:1])["next_out"].tolist() == [[3, 4, 5]]
    assert [step(other, 10), step(copied, 20), step(model, 30)] == [10, 23, 33]
    model.reset()
    other.restore_state(saved)
    assert [step(model, 1), step(other, 1)] == [1, 4]
    with pytest.raises(package.lamina.Error, match="has 12 bytes, not 3"):
        model.restore_state(b"abc")


@pytest.mark.parametrize("name", STREAMS)
def test_trained_models_stream_with_integer_recurrent_weights(tmp_path, name):
    stream = STREAMS[name]
    model, sequence = shared(stream.model), stream.read(shared(stream.audio))
    seen, unseen = np.array_split(sequence[:1200], 2)
    artifact = compile_model(model, tmp_path / "net.lam", "--state", stream.state, calib=seen)
    facts = lamina_json("inspect", artifact)
    precisions = {layer["precision"] for layer in facts["layers"] if layer["op"] == "LSTM"}
    assert facts["bit_exact"] and precisions and precisions <= {"int8", "int16"}
    [actual] = run_model(artifact, unseen)
    assert snr(closed_loop(model, unseen), actual) > 25
    [reference] = run_model(artifact, unseen[:40], "--executor", "reference")
    np.testing.assert_array_equal(reference, actual[:40])
