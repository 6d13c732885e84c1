"""Mehrotra's predictor-corrector method and its algebra. docs/method.md has the notation.

`kinks` states the problem, `mehrotra` is the loop, and `starting_point` its first point. `formulation` gives residuals
and directions, by the compiled arithmetic in `complementarity` and `fused`, and the Newton solves in `regularised`.
"""
