"""Launches on a stream that a helper has destroyed."""

from common import check, start_bindings
from cuda.bindings import driver


def tidy_up(stream):
    check(driver.cuStreamDestroy(stream))


launch = start_bindings()
stream = check(driver.cuStreamCreate(0))
tidy_up(stream)
print(launch(stream)[0].name)
