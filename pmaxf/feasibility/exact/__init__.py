"""Branch and cut, which proves the least violated weight (Pfetsch, 2008). docs/exact.md describes the method.

Every point violates a row of each conflict, so MaxF is a covering problem: give up the least weight that touches all
conflicts. Its LP relaxation is the *covering LP*, whose solution gives up a *share* of each row. The dual gives each
conflict an *amount*, so that no row carries more than its weight, and any such *packing* is a lower bound.

From the top: `prover` gives turns to the search and to the `tree`, whose open nodes are in the `frontier`. For each
node, `node_bound` finds conflicts by `separation`, checks them by `farkas`, and packs them by `packing_lp`.
`covering` holds the rows for all of these, and here a *row* is a half-space g·x ≥ h.

The kernels pass conflicts as the lines of an integer array: the number of rows, followed by the rows.
"""
