"""Problems whose rows are read or made afresh for each pass, so that memory does not limit their number.

Start with `streamed`, the `Problem` that the solver sees. It gets its rows from one of the `sources`, through a
`block_reader`. Its first pass compares the blocks' `schema` and keeps a `kept_sample`. `joined` loads all the blocks.

    block   a run of rows that a source gives at once. The solver sees it as a `Problem` in memory
    pass    one visit to each of a rank's blocks, in order
"""
