from tests.jobs.support import compiled, run, workplace  # noqa: F401
