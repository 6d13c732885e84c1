"""The fast path for tall problems, in memory or streamed: solve subproblems of a few rows, and only read the others.

`ipm.driver` calls `rounds`, which is the loop and the place to start reading. `plan` decides how many rows to draw,
from the estimates in `outlook` and within the `draw_sizes`. `passes` reads all rows and draws some, `subproblems`
solves the problem that those make, and `proof` tests its solution on all rows. `ties` serves degenerate optima.

    anchor    the current point. Soft rows that are not drawn enter a subproblem by their tangents there
    tangent   of a soft row: its cost as a linear function, which is exact until the row crosses a limit
    omitted   a row that the last subproblem did not hold
    pinned    a row that stays in every later subproblem, with its own weight
    flip      a row that lies on different sides of its limit at the anchor and at the optimum
    band      the soft rows nearest to the anchor, which are drawn for certain
    tied      a soft row at its limit, to within rounding, so that any dual in a range suits it
    size      of a row: its 2-norm, with the columns in their natural units. Distances are in sizes
    influence of a row: how much it matters to the answer, which is more than its size if few rows are like it
    rough     a subproblem's solution that only steers the next round, and has no exact duals
"""
