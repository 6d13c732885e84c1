from tests.jobs.support import run, workplace  # noqa: F401
