"""Runs the command under the system's limits."""

import resource
import subprocess
from collections.abc import Callable

from support.command import BUILD


def confined(confine: Callable[[], None], *arguments: object) -> subprocess.CompletedProcess[str]:
    """`confine` runs in the child, before the command."""
    line = [str(BUILD / "bin" / "lamina"), *map(str, arguments)]
    return subprocess.run(
        line, capture_output=True, text=True, errors="replace", preexec_fn=confine
    )


def prompt_refusal(*arguments: object) -> str:
    """The message of a command that must exit with 1, given 10 s of CPU and 4 GiB."""

    def confine() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

    done = confined(confine, *arguments)
    assert done.returncode == 1 and "out of memory" not in done.stderr, done
    return done.stderr
