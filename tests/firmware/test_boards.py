"""The firmware under QEMU, through examples/firmware/run. .ci/firmware installs the tools."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from image import TOOLCHAINS as BOARDS

from support import detectors
from support.command import BUILD, SOURCE, compile_model, lamina_json, run_model, shared
from support.installation import run
from support.onnx_builder import Net

MODELS = {
    "kws": "kws-dscnn-int8/kws_ref_model.tflite",
    "resnet8": "resnet8-cifar10-int8/pretrainedResnet_quant.tflite",
    "mobilenet": "mobilenet-v2-224-int8/tf2_mobilenet_v2_1.0_224_ptq.tflite",
}
# TensorFlow Lite Micro with CMSIS-NN on the Cortex-M55: its instructions and its arena.
PEER = {"kws": (1_722_086, 27_300), "resnet8": (4_457_057, 54_996)}


def firmware(artifact, x, *flags, status=0):
    """Returns the figures and the outputs, or for a failure the message."""
    folder = artifact.parent
    np.save(folder / "x.npy", x)
    line = [SOURCE / "examples/firmware/run", artifact, "-i", folder / "x.npy", "--json"]
    done = subprocess.run(
        [*line, "-o", folder / "out", *map(str, flags)],
        capture_output=True,
        text=True,
        env={**os.environ, "LAMINA": str(BUILD / "bin/lamina"), "XDG_CACHE_HOME": str(BUILD)},
        timeout=1800,
    )
    assert done.returncode == status, done.stderr
    if status != 0:
        return done.stderr
    return json.loads(done.stdout), [np.load(path) for path in sorted((folder / "out").iterdir())]


def assert_same_bits(outputs, expected):
    assert [(y.dtype, y.shape, y.tobytes()) for y in outputs] == [
        (y.dtype, y.shape, y.tobytes()) for y in expected
    ]
    assert any(len(np.unique(y)) > 2 for y in expected), "the outputs are too plain to tell"


def public_model(name, board, folder, samples):
    model = shared(f"models/tflite/{MODELS[name]}")
    artifact = compile_model(model, folder / "net.lam", "--target", board)
    io = lamina_json("inspect", artifact)["inputs"][0]
    shape, limits = [samples, *io["shape"][1:]], np.iinfo(io["dtype"])
    # Noise around the zero point, which does not drive a classifier to certainty.
    noise = np.random.default_rng(0).normal(io["zero_point"] if name == "kws" else 0, 12, shape)
    if name != "kws":
        noise += (limits.min + limits.max) / 2
    return artifact, np.clip(noise, limits.min, limits.max).astype(io["dtype"])


@pytest.mark.parametrize("name", PEER)
@pytest.mark.parametrize("board", BOARDS)
def test_small_classifiers_give_the_hosts_bits(board, name, tmp_path):
    artifact, x = public_model(name, board, tmp_path, samples=4)
    figures, outputs = firmware(artifact, x)
    print(name, figures)
    assert_same_bits(outputs, run_model(artifact, x))
    if board == "versal-r5":
        assert figures["dma_bytes"] == lamina_json("simulate", artifact)["ddr_bytes"]
        return
    instructions, arena = PEER[name]
    assert figures["instructions"] <= 1.15 * instructions
    assert figures["ram_bytes"] <= 1.15 * arena
    assert figures["code_bytes"] <= 150_000


def test_mobilenet_goes_through_the_scratchpad_as_simulated(tmp_path):
    artifact, x = public_model("mobilenet", "versal-r5", tmp_path, samples=1)
    figures, outputs = firmware(artifact, x)
    print(figures)
    assert_same_bits(outputs, run_model(artifact, x, "--executor", "reference"))
    simulated = lamina_json("simulate", artifact)
    assert not any(layer["on_application_core"] for layer in simulated["layers"])
    assert figures["scratchpad_bytes"] <= 64 * 1024
    assert figures["dma_bytes"] == simulated["ddr_bytes"]


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """A folder with the tutorial's model and samples, and the build of its last step."""
    folder, project = tmp_path_factory.mktemp("tutorial"), SOURCE / "examples/tutorial"
    run("cmake", "-S", project, "-B", folder, f"-DCMAKE_PREFIX_PATH={BUILD}")
    run("cmake", "--build", folder, "--target", "step4")
    run(sys.executable, project / "make_model.py", cwd=folder)
    return folder


def compile_tutorial(tutorial, board, out):
    flags = ["--target", board, "--plugin-path", tutorial, "--precision", "int8"]
    samples = np.load(tutorial / "samples.npy")[:2]
    return compile_model(tutorial / "net.onnx", out, *flags, "--effort", "fast", calib=samples)


@pytest.mark.parametrize("board", BOARDS)
def test_the_tutorials_layer_gives_the_hosts_bits(board, tutorial, tmp_path):
    artifact, x = (
        compile_tutorial(tutorial, board, tmp_path / "net.lam"),
        np.load(tutorial / "x.npy"),
    )
    _, outputs = firmware(artifact, x, "--plugin-path", tutorial)
    assert_same_bits(outputs, run_model(artifact, x, "--plugin-path", tutorial))


class TestWithTheTutorialsImage:
    """These share one image, since they differ only in what it is given."""

    @pytest.fixture
    def boot(self, tutorial, tmp_path):
        self.artifact = compile_tutorial(tutorial, "mps3-an547", tmp_path / "net.lam")
        x = np.load(tutorial / "x.npy")
        return lambda *flags, status=0: firmware(self.artifact, x, *flags, status=status)

    def test_the_bytes_needed_are_exact_and_more_are_faster(self, boot):
        least, expected = boot()
        needed = least["memory_bytes"]
        short = boot("--memory", needed - 1, status=1)
        assert f"has {needed - 1} bytes, but the model needs {needed}" in short
        assert "has 1000 bytes, too few even to find" in boot("--memory", 1000, status=1)
        roomy, outputs = boot("--memory", needed + 200_000)
        assert_same_bits(outputs, expected)
        assert roomy["instructions"] < least["instructions"]

    @pytest.mark.parametrize(
        "spoil, reason",
        [
            (lambda file: file[:-100], "the artifact is truncated: it has"),
            (lambda file: file[:500] + b"\xff\x01" + file[502:], "its checksum does not match"),
            (lambda file: b"\xff" * len(file), "the artifact is not a Lamina artifact"),
        ],
    )
    def test_a_damaged_artifact_is_refused(self, boot, tmp_path, spoil, reason):
        (tmp_path / "update.lam").write_bytes(spoil(self.artifact.read_bytes()))
        assert reason in boot("--update", tmp_path / "update.lam", status=1)

    def test_another_model_runs_if_its_layers_are_linked(self, boot, tutorial, tmp_path):
        x = np.load(tutorial / "x.npy")

        flags = ["--target", "mps3-an547", "--precision", "int8", "--effort", "fast"]
        flags += ["--plugin-path", tutorial]
        update = compile_model(tutorial / "net.onnx", tmp_path / "new.lam", *flags, calib=2 * x)
        assert update.read_bytes() != self.artifact.read_bytes()
        expected = run_model(update, x, "--plugin-path", tutorial)
        assert_same_bits(boot("--update", update)[1], expected)

        net = Net()
        y = net.add("MaxPool", net.input("x", x.shape), name="pool", kernel_shape=[2, 2])
        model = net.save(tmp_path / "pool.onnx", y)
        pools = compile_model(model, tmp_path / "pool.lam", *flags, calib=x)
        message = boot("--update", pools, status=1)
        assert 'node "pool" (MaxPool' in message
        assert 'plugin "lamina.pool", was not linked' in message

    def test_the_image_has_no_heap_and_no_unwinder(self, boot, tmp_path):
        boot("--keep", tmp_path / "kept")
        lines = run("arm-none-eabi-nm", tmp_path / "kept/image.elf").splitlines()
        kinds = {line.split()[-1]: line.split()[-2] for line in lines}
        assert kinds["lamina_run"] == "T"
        assert not {"_sbrk", "_malloc_r", "_Unwind_RaiseException"} & kinds.keys()
        # The application's own would not be replaced.
        assert all(kinds.get(name, "t") == "t" for name in ["_Znwj", "malloc", "__cxa_throw"])


def test_a_state_passes_from_run_to_run(tmp_path):
    net = Net()
    x, state = net.input("x", [1, 4, 6, 6]), net.input("state", [1, 4, 6, 6])
    mixed = net.add("Add", net.conv(x, 4, 4, kernel=1), net.conv(state, 4, 4, kernel=1))
    model = net.save(tmp_path / "net.onnx", net.conv(mixed, 4, 2, kernel=3), mixed)
    frames = net.random(5, 4, 6, 6)
    flags = ["--target", "mps3-an547", "--state", f"state={mixed}", "--effort", "fast"]
    artifact = compile_model(
        model, tmp_path / "net.lam", *flags, "--precision", "int8", calib=frames
    )
    same = np.repeat(frames[:1], 3, axis=0)
    _, outputs = firmware(artifact, same)
    assert_same_bits(outputs, run_model(artifact, same))
    assert not np.array_equal(outputs[0][0], outputs[0][1])


def test_a_cameras_detector_finds_the_hosts_boxes(tmp_path):
    detectors.yolox(tmp_path / "net.onnx")
    frames = np.random.default_rng(0).integers(0, 256, (1, 288, 256), "u1")
    flags = ["--target", "mps3-an547", "--detector", "yolox", "--mean", 127.5, "--scale", "1/64"]
    flags += ["--input-format", "nv12", "--frame-size", "256x192", "--effort", "fast"]
    artifact = compile_model(tmp_path / "net.onnx", tmp_path / "net.lam", *flags, calib=frames)
    _, [rows] = firmware(artifact, frames)
    # The command maps the boxes to the frame, which is twice the network's size.
    rows[:, :4] = np.clip(2 * rows[:, :4], 0, [256, 192, 256, 192])
    assert_same_bits([rows], run_model(artifact, frames))


def test_an_artifact_for_another_target_is_refused(tutorial, tmp_path):
    x = np.load(tutorial / "x.npy")
    artifact = compile_tutorial(tutorial, "versal-r5", tmp_path / "net.lam")
    other = compile_tutorial(tutorial, "mps3-an547", tmp_path / "other.lam")
    message = firmware(artifact, x, "--update", other, status=1)
    assert 'planned for the target "mps3-an547", but this port is for "versal-r5"' in message
    host = compile_tutorial(tutorial, "host", tmp_path / "host.lam")
    assert "--target mps3-an547 or --target versal-r5" in firmware(host, x, status=1)
