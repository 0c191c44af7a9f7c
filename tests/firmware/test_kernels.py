"""The in-place kernel library against its definition, on each board."""

import image
import pytest

from support.command import BUILD, SOURCE
from support.installation import run


@pytest.mark.parametrize("board", image.TOOLCHAINS)
def test_the_kernels_give_the_bits_of_their_definition(board):
    project, folder = SOURCE / "tests/sdk/kernels/bare_metal", BUILD / f"{board}-kernels"
    toolchain = SOURCE / "sdk/cmake" / image.TOOLCHAINS[board]
    run(
        "cmake",
        "-S",
        project,
        "-B",
        folder,
        "-GNinja",
        f"-DBOARD={board}",
        "--toolchain",
        toolchain,
    )
    run("cmake", "--build", folder)
    assert image.boot(board, folder, timeout=600)["trials"] > 1000
