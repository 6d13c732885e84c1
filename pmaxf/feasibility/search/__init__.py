"""The local search for fewer violated rows than `centring` leaves. `maxf` calls it after the elastic LP.

Start with `driver`, which runs the `moves` that `portfolio` chooses until the `effort` stops paying. Every move offers
its points to the `incumbent`. `condensed` runs the same search on weighted samples, when the rows are too many.

    weight    of a point: the total weight of the rows that it violates, which is the objective
    origin    the elastic LP's optimum, or the user's start
    opening   the first part of the search, in which each move that may gain much gets one turn
    give up   to set a row's cost in the elastic LP to zero; to *take it back* is to restore that cost
    settle    to go from a point that lies near some rows' limits to a vertex that satisfies those rows exactly
    band      a sample of the rows, mostly those nearest to the point, that is small enough to pivot on
"""
