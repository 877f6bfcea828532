"""The Python side of `hloprof replay`. XLA works in a child process, which it may abort."""

import sys

from hloprof.__main__ import let_ctrl_c_kill
from hloprof._native import HloprofError, replay, say
from hloprof._requirements import require_jax


def main(argv: list[str]) -> None:
    let_ctrl_c_kill()
    try:
        require_jax()
        replay(sys.executable, *argv)
    except HloprofError as error:
        say("error", str(error))
        sys.exit(1)
