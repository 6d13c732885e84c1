"""The search's moves. Each is a generator that offers points to the incumbent and counts its work (see `work`).

`removal` is Chinneck's heuristic. `vertices` runs it, and walks between vertices, on the simplex method; `bands` does
that on samples of a tall system, and `many_columns` on the interior-point method. `ransac` makes starts that outliers
cannot capture, from `robust_fits`. `smoothing` descends on the `smoothed_count`, and `annealing` moves by coordinates.

A new move gets its share in `Portfolio.rest`, and a turn in `Portfolio.opening` if it may gain much at once. It must:

- Yield its work at least once in every `SLICE`. It may be paused or dropped at any yield, and the best point may have
  changed when it goes on.
- Give each promising point, within the bounds, to `Incumbent.offer`, which recounts it. It never sets the best point.
- Return the weight that it reached, if it is to be repeated by `Incumbent.with_backoff`.
- Draw only from the portfolio's `rng`, and never read the clock, so that a run can be repeated.
- Where the rows stay split over ranks, yield the same amounts on all of them, as `work.in_step` does. Otherwise the
  ranks would resume different moves, and their collectives would hang. Choices from `rng` must then be broadcast.
"""
