"""Each header stands alone, and those of the ABI are strict C as well as C++."""

import subprocess

import pytest

from support.command import SOURCE

INCLUDE = SOURCE / "sdk" / "include"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror", "-fsyntax-only"]


@pytest.mark.parametrize(
    "compiler, language, standard",
    [
        ("gcc", "c", "c11"),
        ("clang", "c", "c11"),
        ("gcc", "c++", "c++11"),
        ("clang", "c++", "c++20"),
    ],
)
def test_c_headers_compile_alone(tmp_path, compiler, language, standard):
    headers = sorted(INCLUDE.rglob("*.h"))
    assert len(headers) > 10
    sources = [tmp_path / f"{index}.c" for index in range(len(headers))]
    for source, header in zip(sources, headers, strict=True):
        source.write_text(f'#include "{header.relative_to(INCLUDE)}"\n' * 2)
    line = [compiler, "-x", language, f"-std={standard}", f"-I{INCLUDE}", *STRICT, *sources]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_abi_header_includes_every_hook():
    included = subprocess.run(
        ["gcc", "-MM", f"-I{INCLUDE}", INCLUDE / "lamina" / "abi.h"], capture_output=True, text=True
    ).stdout
    assert [h.name for h in (INCLUDE / "lamina" / "abi").iterdir() if h.name not in included] == []
