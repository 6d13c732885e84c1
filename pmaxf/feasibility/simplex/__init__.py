"""A compiled simplex method on rows that one rank holds, for the search, for conflicts and for `tolerate`.

`halfspaces` rewrites a problem as scaled inequalities. `vertex.Simplex` is a vertex of those, which can minimise their
violation or walk at random, by the kernels in `pivots`. `elastic_lp` is what removal and the lower bound need of an LP
solver, so that they can run on the interior-point method instead.
"""
