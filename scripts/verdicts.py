"""Prints the outcome of each check, and remembers the failures for the exit status."""

import sys
from typing import NoReturn

_failures: list[str] = []


def check(passed: bool, claim: str) -> None:
    print(f"  {'ok  ' if passed else 'FAIL'} {claim}", flush=True)
    if not passed:
        _failures.append(claim)


def finish() -> NoReturn:
    print(f"{len(_failures)} checks failed" if _failures else "All checks passed")
    sys.exit(bool(_failures))
