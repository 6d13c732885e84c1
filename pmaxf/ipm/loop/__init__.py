"""The interior-point method: Mehrotra's predictor and corrector, on a problem stated as kinks. Read in this order:

    kinks             the problem, with every limit as one kind of constraint
    mehrotra          the loop, and when it stops
    formulation       the residuals and the Newton directions
    starting_point    the first point
    regularised       accurate solves from a regularised factorisation
    complementarity, fused    the compiled vector arithmetic of all these

docs/method.md has the notation.
"""
