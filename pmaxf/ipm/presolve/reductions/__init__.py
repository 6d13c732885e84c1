"""The reductions, each with its postsolve. `step` says what they have in common, and `tall` in what order they run.

    singleton_rows, parallel_rows, repeated_rows      remove rows
    slack_columns, epigraph, substitution             remove the columns that belong to one row or a few
    parallel_columns, fixed_columns                   remove other columns

They share three helpers: `pieces` turns a row with its own columns into weighted rows, `marks` finds parallel rows or
columns, and `entries` reads the sparse matrix.
"""
