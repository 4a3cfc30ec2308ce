import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

# No deadline: the first example of a test may have to compile.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
# Hypothesis also draws the constants of whichever modules are imported so far, so examples would depend on test order.
providers.is_local_module_file = lambda path: False


def pytest_sessionfinish(session):
    """With TABGYM_FORBID_SKIPS set, a test skipped for want of an extra fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("TABGYM_FORBID_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
