import os

import pytest


@pytest.fixture(scope="session")
def size():
    """size(quick, long) picks an amount for the form being run. LONG_TESTS=1 asks for the long."""
    return lambda quick, long: long if os.environ.get("LONG_TESTS") == "1" else quick


@pytest.fixture(scope="session")
def programs(build):
    """programs(count=10, threads=2) is the command that runs those random programs."""
    return lambda **options: [
        build.tests / "stress-programs",
        *(f"--{name}={value}" for name, value in options.items()),
    ]
