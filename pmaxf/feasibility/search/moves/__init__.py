"""The search's moves. Each is a generator that offers points to the incumbent and counts its work (see `work`).

`removal` is Chinneck's heuristic. `vertices` runs it, and walks between vertices, on the simplex method; `bands` does
that on samples of a tall system, and `many_columns` on the interior-point method. `ransac` makes starts that outliers
cannot capture. `smoothing` descends on the `smoothed_count`, and `annealing` moves by coordinates.
"""
