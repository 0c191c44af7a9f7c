"""The `lamina` command, which lies inside the package."""

import os
import signal
import sys

from lamina._installation import prefix, run_layers_with_this_python


def main() -> None:
    # Python ignores these signals, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    run_layers_with_this_python()
    os.execv(prefix / "bin" / "lamina", ["lamina", *sys.argv[1:]])


if __name__ == "__main__":
    main()
