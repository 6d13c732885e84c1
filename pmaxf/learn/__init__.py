"""Classifiers on top of the solver, with their files and their evaluation."""
