"""The first Python code after these driver calls is a named tuple's, which has no builtins."""

from cuda.bindings import driver

driver.cuInit(0)

from cuda.core import Device  # noqa: E402

print(Device(0).compute_capability.major > 0)
