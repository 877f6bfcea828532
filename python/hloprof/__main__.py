"""The `hloprof` command."""

import signal
import sys

from hloprof import _native


def let_ctrl_c_kill() -> None:
    """Python's own handler would not run until the native code returned."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def main() -> None:
    let_ctrl_c_kill()
    sys.exit(_native.command(sys.argv, sys.executable))


if __name__ == "__main__":
    main()
