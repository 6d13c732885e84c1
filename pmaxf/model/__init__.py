"""The problem, its settings, its result, and the tests that a result must pass."""
