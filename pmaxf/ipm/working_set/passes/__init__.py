"""The pass over all rows, and the rows that it draws.

The rounds use `surveyor`, which keeps the `anchor` and starts each pass. `survey` is one pass. It hands runs of rows to
`scan`, whose arithmetic is in `kernels`: that scores the rows by distance and `influence`, and samples them into
`reservoirs`. The rows that stay there are the next `draw`.
"""
