import pytest


@pytest.fixture(scope="session")
def programs(build):
    """programs(count=10, threads=2) is the command that runs those random programs."""
    return lambda **options: [
        build.tests / "stress-programs",
        *(f"--{name}={value}" for name, value in options.items()),
    ]
