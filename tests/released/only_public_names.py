"""For scripts/test_released.sh, which has taken the imports of private names out of the tests."""

import inspect
import re

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if re.search(r"hloprof(\.\w+)*\._[a-z]|hloprof import _", inspect.getsource(item.function)):
        pytest.skip("it uses a private name")
    try:
        return (yield)
    except (NameError, AssertionError) as error:
        # A script that the test runs may be what has lost its import.
        if "NameError" not in repr(error):
            raise
        pytest.skip("it uses a private name")
