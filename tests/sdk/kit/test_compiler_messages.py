"""A mistake in a layer's members gives one plain message from the C++ compiler."""

import re
import subprocess

import pytest

from support.command import SOURCE

SOUND = """
  static constexpr Id id{"test", "Layer"};
  void shape(Shapes&) const {}
  void run(const Tile&) const {}
"""
WITH_ID = 'static constexpr Id id{"test", "Layer"};'
ANCHORED = 'static constexpr Id anchor{"test", "Layer"}; static constexpr const char* name = "a";'
MISTAKES = [
    (SOUND + "void run_int8(const Tile&) {}", "void run_int8(const Tile&) const"),
    (SOUND + "void run_int16(Tile&) const {}", "void run_int16(const Tile&) const"),
    (SOUND + "private: void run_int8(const Tile&) const {}", "must be public"),
    (SOUND + "protected: void dataflow(Dataflow&) const {}", "must be public"),
    (SOUND + "void dataflow(Dataflow) const {}", "void dataflow(Dataflow&) const"),
    (SOUND + "void scratch(Scratch&) const {} void scratch() {}", "declared once"),
    (SOUND + "int cost(int, const Dims&) const { return 0; }", "Cost cost(int pass"),
    (SOUND + "void run_i8(const Tile&) const {}", "the hook is named `run_int8`"),
    (SOUND + "void quantisation(Roles&) const {}", "the hook is named `quantization`"),
    (SOUND + "Kernel int8{.exact = false};", "static constexpr Kernel int8"),
    (SOUND + "private: static constexpr Kernel int8{};", "must be public"),
    (SOUND + "NAME(Node&) {}", "constructor that takes `const Node&`"),
    (WITH_ID + "void run(const Tile&) const {}", "needs the hook: void shape"),
    ("void shape(Shapes&) const {}", "static constexpr Id id"),
    (ANCHORED + "bool apply(const Node&, Editor&) { return false; }", "static bool apply"),
]


# One file holds all the mistakes, since most of a compiler's time goes into the headers.
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_each_mistake_gives_one_message(tmp_path, compiler):
    source = '#include "lamina/plugin.hpp"\nusing namespace lamina;\n'
    for index, (members, _) in enumerate(MISTAKES):
        members = members.replace("NAME", f"L{index}")
        source += f"struct L{index} {{ {members} }};\nLAMINA_REGISTER(L{index})\n"
    source += f"struct Final final {{ {SOUND} private: void merge(); }};\nLAMINA_REGISTER(Final)\n"
    (tmp_path / "layers.cpp").write_text(source)
    command = [compiler, "-std=c++20", "-fsyntax-only", f"-I{SOURCE}/sdk/include", "layers.cpp"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    errors = re.findall(r"error: (.*)", said)
    assert len(errors) == len(MISTAKES), said
    for error, (_, words) in zip(errors, MISTAKES, strict=True):
        assert words in error
