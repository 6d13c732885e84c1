"""The fast path for tall problems, in memory or streamed: solve subproblems of a few rows, and only read the others.

`ipm.driver` calls `rounds`, which is the loop and the place to start reading. `plan` decides how many rows to draw,
from the estimates in `outlook` and within the `draw_counts`. `passes` reads all rows and draws some, `subproblems`
solves the problem that those make, and `proof` tests its solution on all rows. `ties` serves degenerate optima.

Rows and points:

    hard, soft  a row of infinite weight, which must hold; one whose violation costs its weight
    shortfall   how far a row lies outside its limits; negative if it holds
    size        of a row: its 2-norm, with the columns in their natural units. Distances are in sizes
    influence   of a row: how much it matters to the answer, which is more than its size if few rows are like it
    anchor      the current point. Soft rows that are not drawn enter a subproblem by their tangents there
    tangent     of a soft row: its cost as a linear function, which is exact until the row crosses a limit
    flip        a row that lies on different sides of its limit at the anchor and at the optimum
    tied        a soft row at its limit, to within rounding, so that any dual in a range suits it
    blend       where in that range, from 0 to 1, a tied row's dual is put. The *tilt* sets all blends (see `ties`)

Drawing:

    budget      how many soft rows a round may draw
    pilot       a small even sample, kept throughout, for typical sizes and distances
    reservoir   one of five ways to be drawn: spread, band, anywhere, hard and blocking (see `passes.reservoirs`)
    omitted     a row that the last subproblem did not hold
    pinned      a row that stays in every later subproblem, with its own weight
    rough       a subproblem's solution that only steers the next round, and has no exact duals
"""
