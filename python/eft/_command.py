"""The installed `eft`: hands over to the real command, and tells it which Python this environment has."""

import os
import signal
import sys


def main() -> None:
    command = os.path.join(os.path.dirname(__file__), "bin", "eft")
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(command, [command, *sys.argv[1:]], os.environ | {"EFT_PYTHON": sys.executable})
