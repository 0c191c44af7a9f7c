"""The port template and static plugins, built with an installation and no checkout."""

import shutil
import sys

import numpy as np

from support.command import compile_model, lamina_json, run_model
from support.installation import run
from support.onnx_builder import Net

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(application LANGUAGES C CXX)
find_package(Lamina REQUIRED)
lamina_add_plugin(frn step4.cpp)
if(EXISTS ${PROJECT_SOURCE_DIR}/net.lam)
  lamina_add_static_plugins(layers ARTIFACTS net.lam PLUGINS frn)
  add_executable(application main.c)
  target_link_libraries(application PRIVATE layers)
endif()
"""

MAIN = r"""
#include <stdio.h>
#include "layers.h"

static float x[3 * 160 * 160], y[16 * 160 * 160];

int main(int argc, char** argv) {
  const lamina_load_options options = {
      .size = sizeof options, .no_builtin_plugins = true, .static_plugins = layers};
  lamina_model* model;
  lamina_context* context;
  if (argc != 2 || fread(x, sizeof x, 1, fopen("x.bin", "rb")) != 1) return 2;
  if (lamina_model_load(argv[1], &options, &model) || lamina_context_create(model, 2, &context) ||
      lamina_bind_input(context, 0, x, NULL) || lamina_bind_output(context, 0, y, NULL) ||
      lamina_run(context)) {
    return puts(lamina_last_error()), 1;
  }
  return fwrite(y, sizeof y, 1, fopen("y.bin", "wb")) == 1 ? 0 : 2;
}
"""


def test_the_port_template_gives_the_hosts_bits_and_knows_its_target(installed, tmp_path):
    project = shutil.copytree(installed.root / "share/lamina/templates/port", tmp_path / "port")
    build = installed.build(project, f"-DCMAKE_PREFIX_PATH={installed.root}")
    net = Net()
    y = net.conv(net.conv(net.input("x", [1, 3, 96, 96]), 3, 16, kernel=3), 16, 8, kernel=3)
    model, x = net.save(tmp_path / "net.onnx", y), np.abs(net.random(2, 3, 96, 96))
    flags = ["--effort", "fast", "--target"]
    artifact = compile_model(model, tmp_path / "a.lam", *flags, project / "my-device.yaml", calib=x)
    assert max(layer["tiles"] for layer in lamina_json("simulate", artifact)["layers"]) > 2
    assert run(build / "check_port", artifact) == f"{y}: the host's bits\n"
    other = compile_model(model, tmp_path / "b.lam", *flags, "versal-r5", calib=x)
    assert '"versal-r5", but this port is for' in run(build / "check_port", other, status=1)


def test_an_application_links_only_the_layers_of_its_artifact(installed, tmp_path):
    tutorial = installed.root / "share/lamina/examples/tutorial"
    shutil.copy(tutorial / "step4.cpp", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "main.c").write_text(MAIN)
    run(sys.executable, tutorial / "make_model.py", cwd=tmp_path)
    prefix = f"-DCMAKE_PREFIX_PATH={installed.root}"
    shared = ["--plugin-path", installed.build(tmp_path, prefix, compiler="clang")]
    x = np.load(tmp_path / "x.npy")
    flags = [*shared, "--precision", "int8", "--effort", "fast"]
    artifact = compile_model(tmp_path / "net.onnx", tmp_path / "net.lam", *flags, calib=x)
    used = lamina_json("plugin", "used", artifact)["kernels"]
    assert {kernel["op"] for kernel in used} == {"Conv", "Frn", "Convert"}

    application = installed.build(tmp_path, prefix, compiler="clang") / "application"
    x.tofile(tmp_path / "x.bin")
    run(application, artifact, cwd=tmp_path)
    assert (tmp_path / "y.bin").read_bytes() == run_model(artifact, x, *shared)[0].tobytes()

    # Cast is in the same plugin as the Convert that was linked.
    net = Net()
    model = net.save(tmp_path / "cast.onnx", net.add("Cast", net.input("x", [4]), to=6))
    message = run(application, compile_model(model, tmp_path / "cast.lam"), cwd=tmp_path, status=1)
    assert "(Cast, opset 17)" in message
    assert "searched: linked" in message
