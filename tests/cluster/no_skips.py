"""A pytest plugin that fails whatever skips: `make test-cluster` provides everything its tests need."""

import pytest


def _fail_if_skipped(report):
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"A cluster test may not be skipped: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
