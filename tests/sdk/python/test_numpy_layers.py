"""Layers that are NumPy functions, from the command and from the Python package."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper

from support import package
from support.command import BUILD, compile_model, lamina, lamina_json, refusal, run_model, snr
from support.onnx_builder import Net, run_onnxruntime

PATH = ["--plugin-path", "mine.py"]
BUILT_IN = BUILD / "lib" / "lamina" / "plugins"


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAMINA_PYTHON", sys.executable)


def write(code, operator="com.acme::Mine"):
    """The code begins at line 2."""
    table = f'LAYERS = {{"{operator}": mine}}\n'
    Path("mine.py").write_text(f"import numpy as np\n{textwrap.dedent(code).strip()}\n{table}")


def one_node(**attributes):
    net = Net()
    y = net.add("com.acme::Mine", net.input("x", [2, 3]), name="it", **attributes)
    return net.save(Path("net.onnx"), y)


X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("calibrated, least_db", [(False, 100), (True, 30)])
def test_a_model_is_compiled_and_runs_on_every_executor(calibrated, least_db):
    write("def mine(x, axes):\n  print('hello')\n  return np.abs(x.transpose(axes)).astype(float)")
    models = []
    for is_custom in (True, False):
        net = Net()
        y = net.conv(net.input("x", [1, 3, 8, 6]), 3, 5, kernel=3)
        if is_custom:
            y = net.add("com.acme::Mine", y, axes=[0, 1, 3, 2])
        else:
            y = net.add("Abs", net.add("Transpose", y, perm=[0, 1, 3, 2]))
        models.append(net.save(Path(f"{is_custom}.onnx"), net.conv(y, 5, 4, kernel=1)))
    samples = net.random(4, 3, 8, 6)
    calib = samples if calibrated else ()
    artifact = compile_model(models[0], Path("n.lam"), *PATH, "--target", "am62a", calib=calib)
    [expected] = run_onnxruntime(models[1], samples)
    for executor in ["host", "reference", "sim"]:
        assert (
            snr(expected, run_model(artifact, samples, *PATH, "--executor", executor)[0]) > least_db
        )
    convs = [
        row for row in lamina_json("inspect", artifact, *PATH)["layers"] if row["op"] == "Conv"
    ]
    assert [row["precision"] != "f32" for row in convs] == [calibrated] * 2


def test_operands_and_attributes_of_every_kind_arrive():
    write("""
        def mine(x, absent, table, index, last=7, *, k, alpha, mode, names, pads=(0,), bias):
            assert (absent, last, k, alpha, mode) == (None, 7, 3, 0.5, "édge")
            assert (names, pads, bias.tolist()) == (["a", "b"], [2], [[1, 2]])
            x += 1
            return table[index], None, x > 3, np.float64(x.sum()), x[:0]
    """)
    net = Net()
    table = net.random(5, 2)
    inputs = [net.input("x", [2, 3]), "", net.constant(table), net.input("i", [3], np.int64), ""]
    attributes = dict(k=3, alpha=0.5, mode="édge", names=["a", "b"], pads=[2])
    attributes["bias"] = numpy_helper.from_array(np.int32([[1, 2]]))
    outputs = ["rows", "", "mask", "sum", "empty"]
    net.nodes.append(helper.make_node("Mine", inputs, outputs, domain="com.acme", **attributes))
    net.opsets["com.acme"] = 1
    model = net.save(Path("net.onnx"), "rows", "mask", "sum", net.add("Neg", "x"))
    index = np.int64([4, 0, 4])
    rows, mask, total, negated = run_model(
        compile_model(model, Path("n.lam"), *PATH), [X, index], *PATH
    )
    assert np.array_equal(rows, table[index]) and np.array_equal(negated, -X)
    assert mask.dtype == bool and np.array_equal(mask, X > 2)
    assert total.dtype == np.float32 and total == 21


def test_an_artifact_names_the_file_holds_no_code_and_runs_nothing_unnamed():
    write("open('ran', 'w').close()\ndef mine(x):\n  return x * 31337")
    assert 'needs Python: "mine.py"' in lamina("compile", one_node(), "-o", "n.lam", *PATH).stdout
    content = Path("n.lam").read_bytes()
    assert b"31337" not in content and os.getcwd().encode() not in content
    Path("ran").unlink()
    np.save("x.npy", X)
    facts = lamina("inspect", "n.lam", "--plugin-path", ".", "--json", status=1).stdout
    assert json.loads(facts)["needs_python"] == ["mine.py"]
    message = refusal("run", "n.lam", "-i", "x.npy", "--plugin-path", ".")
    assert 'Python file "mine.py", which is not loaded' in message
    assert "the plugin folder . has no library; to load a Python file, name" in message
    assert not Path("ran").exists()

    assert lamina("run", "n.lam", "-i", "x.npy", *PATH).stderr == ""
    write("def mine(x):\n  return x")
    assert "compile the model again" in lamina("run", "n.lam", "-i", "x.npy", *PATH).stderr


MISTAKES = {
    "def mine(x):\n  return x +": ["SyntaxError at ", "mine.py:3: invalid syntax"],
    "import no_such_module": ["No module named 'no_such_module'", "mine.py:2", sys.executable],
    "mine = 3": ["LAYERS must map an operator's name to a function"],
    "def helper(x):\n  return x.reshape(7)\ndef mine(x, k):\n  return helper(x)": [
        'node "it" (com.acme::Mine, opset 1): plugin "mine.py"',
        "ValueError: cannot reshape",
        "mine.py:3, in helper: return x.reshape(7)",
        "mine.py:5, in mine: return helper(x)",
    ],
    "def mine(x):\n  return x": ["mine() at ", "mine.py:2", "unexpected keyword argument 'k'"],
    "def mine(x, k):\n  pass": ["returns nothing for output 0"],
    "def mine(x, k):\n  return x * 1j": ["returns complex64 [2, 3]"],
    "def mine(x, k):\n  raise SystemExit(0)": ["SystemExit", "mine.py:3"],
    "import os\ndef mine(x, k):\n  os._exit(3)": ["ended without an answer (status 3)"],
    "def mine(x, k):\n  raise NotImplementedError('odd k')": ["declines it: ", "odd k"],
}


@pytest.mark.parametrize("code", MISTAKES)
def test_a_mistake_is_reported_with_its_place(code):
    write(code)
    message = refusal("compile", one_node(k=1), "-o", "n.lam", *PATH)
    assert all(part in message for part in MISTAKES[code]), message
    assert "worker.py" not in message


@pytest.mark.parametrize(
    "body, says",
    [
        ("assert x.max() < 1, 'too large'\n  return x", "AssertionError: too large\n"),
        ("return x[x < 1]", "returns float32 [1] for output 0, but the model was compiled for"),
    ],
)
def test_a_failure_on_real_values_stops_calibration_and_a_run(body, says):
    write(f"def mine(x):\n  {body}")
    np.save("x.npy", X)
    assert says in refusal("compile", one_node(), "--calib", "x.npy", "-o", "n.lam", *PATH)
    compile_model(one_node(), Path("n.lam"), *PATH)
    assert says in refusal("run", "n.lam", "-i", "x.npy", *PATH)


def test_a_declined_node_goes_to_the_builtin_layer():
    write("def mine(x):\n  if x.ndim > 1: raise NotImplementedError\n  return x + 1", "Abs")
    net = Net()
    outputs = [
        net.add("Abs", net.input(name, shape)) for name, shape in [("a", [6]), ("b", [2, 3])]
    ]
    artifact = compile_model(net.save(Path("net.onnx"), *outputs), Path("n.lam"), *PATH)
    a, b = run_model(artifact, [-X.ravel(), -X], *PATH)
    assert np.array_equal(a, 1 - X.ravel()) and np.array_equal(b, X)


def test_a_file_as_windows_saves_it_imports_its_neighbour_and_is_no_main_program():
    Path("my layers").mkdir()
    Path("my layers/helpers.py").write_text("def twice(x):\n  return 2 * x\n")
    lines = ["import helpers", "LAYERS = {'com.acme::Mine': helpers.twice}"]
    lines += ["if __name__ == '__main__':", "  raise SystemExit"]
    Path("my layers/é.py").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    path = ["--plugin-path", "my layers/é.py"]
    assert np.array_equal(
        run_model(compile_model(one_node(), Path("n.lam"), *path), X, *path)[0], 2 * X
    )


def test_a_missing_interpreter_is_named(monkeypatch):
    write("def mine(x):\n  return x")
    monkeypatch.setenv("LAMINA_PYTHON", "no-such-python")
    message = refusal("compile", one_node(), "-o", "n.lam", *PATH)
    assert "no-such-python cannot be started" in message and "LAMINA_PYTHON" in message


def test_a_layer_that_never_returns_ends_with_the_command():
    write("import os, time\ndef mine(x):\n  print(os.getpid(), flush=True)\n  time.sleep(9999)")
    line = [BUILD / "bin" / "lamina", "inspect", one_node(), *PATH]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as command:
        assert int(command.stderr.readline()) != command.pid
        command.kill()
        assert command.stderr.read() == ""  # This returns when the worker has let go of the pipe.


@pytest.mark.parametrize(
    "code, operator, says",
    [
        ("def mine(x):\n  return np.tanh(x)", "Tanh", None),
        (
            "def mine(x):\n  return np.tanh(x) * 1.01",
            "Tanh",
            "kernel hook: the result is not that of",
        ),
        (
            "def mine(x):\n  return np.tanh(x)[None]",
            "Tanh",
            "shape hook: the result is not that of",
        ),
        ("def mine(x):\n  return 1 / 0", "Tanh", "mine.py:3, in mine"),
        ("def mine(x):\n  raise NotImplementedError", "Tanh", "declines it"),
        ("def mine(x):\n  return np.tanh(x)", "tanh", "nothing was compared"),
        ("def mine(x", "Tanh", "mine.py cannot be used: SyntaxError"),
    ],
)
def test_plugin_check_compares_with_a_reference(code, operator, says):
    write(code, operator)
    line = ["plugin", "check", BUILT_IN / "liblamina_activation.so", "--layer", "Tanh"]
    line += ["--node", "f32[3,5]", "--trials", 1, "--reference", "mine.py"]
    report = lamina(*line, status=0 if says is None else 1).stdout
    assert (says or "compared with mine.py: ") in report
    assert says is None or "--reference mine.py" in report


@pytest.mark.parametrize("factor, status", [(1, 0), (2, 1)])
def test_a_rewrite_is_compared_with_a_reference_too(factor, status):
    write(
        f"def mine(x, **_):\n  return {factor} * np.log(np.exp(x).sum(keepdims=True))",
        "ReduceLogSumExp",
    )
    line = ["plugin", "check", BUILT_IN / "liblamina_composite.so", "--layer", "ReduceLogSumExp"]
    lamina(*line, "--node", "f32[3,5]", "--reference", "mine.py", status=status)


def test_a_reference_is_not_compared_with_itself():
    write("def mine(x):\n  return x")
    line = ["plugin", "check", BUILT_IN / "liblamina_composite.so", "--model", one_node()]
    assert "it takes no node" in lamina(*line, "--reference", "mine.py", status=1).stdout


def test_plugin_check_says_what_a_python_file_is_for():
    write("def mine(x):\n  return x")
    assert "--reference" in lamina("plugin", "check", "mine.py", status=2).stderr


@package.needs_package
def test_the_package_runs_it_from_threads_after_a_fork_and_after_a_crash():
    write("import os\ndef mine(x):\n  if x.max() > 99: os._exit(1)\n  return x * x")
    one_node()
    script = """
        import os, pickle, sys
        from concurrent.futures import ThreadPoolExecutor
        import numpy as np
        import lamina

        del os.environ["LAMINA_PYTHON"]
        os.environ["PATH"] = ""
        x = np.ones((2, 3), np.float32)
        model = lamina.compile("net.onnx", plugin_path="mine.py", calib=[x, -x], progress=False)
        model = pickle.loads(pickle.dumps(lamina.compile("net.onnx", plugin_path="mine.py")))
        open("mine.py", "w").write("an edit that a loaded model does not see")

        def is_right(k):
            return np.array_equal(model.run(k * x)[0], k * k * x)

        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(is_right, range(40)))
        if (child := os.fork()) == 0:
            os._exit(0 if all(map(is_right, range(40))) else 1)
        assert all(map(is_right, range(40, 80))) and os.waitpid(child, 0)[1] == 0
        try:
            is_right(100)
            sys.exit("the crash went unnoticed")
        except lamina.Error as error:
            assert "ended without an answer" in str(error)
        assert is_right(3)
        del model
        try:
            sys.exit(f"a worker is left: {os.waitpid(-1, os.WNOHANG)}")
        except ChildProcessError:
            pass
    """
    package.python(script)


def test_a_mistyped_operator_is_shown_beside_the_one_that_is_wanted():
    write("def mine(x):\n  return x", operator="com.acme.Mine")
    message = refusal("compile", one_node(), *PATH, "-o", "n.lam")
    assert 'mine.py has "com.acme.Mine", not "com.acme::Mine"' in message
