import importlib.util
import sys
from pathlib import Path

import pytest


@pytest.fixture
def job():
    """job(name, *arguments) is the command for a file in jobs/, named after its framework."""

    def command(name, *arguments, through=()):
        framework = name.partition("_")[0].replace("core", "cuda.core")
        if importlib.util.find_spec(framework) is None:
            pytest.skip(f"{framework} is not installed")
        return [sys.executable, *through, Path(__file__).parent / f"jobs/{name}.py", *arguments]

    return command
