"""Problems as LP and MPS text.

Reading starts in `read`. It hands the file's bytes to `lp.parse` or `mps.parse`, which both give a `ParsedFile`.
A file may hold millions of entries, so neither makes a Python object for each. Compiled scanners give each word as a
*span*, its start and stop in the bytes, and `words` and `decimals` turn whole arrays of spans into names and numbers.

Writing starts in `write`, which gives a `WholeProblem` to `lp.write` or `mps.write`. `notes` has what both directions
must agree on, so that a written file reads back as the same problem.
"""
