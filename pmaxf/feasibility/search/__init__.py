"""The search for fewer violated rows than the paper's method leaves."""
