"""Conflicts, which are sets of rows that cannot hold together, among rows that one rank holds.

`packing` finds one after another, for MaxF's lower bound. `irreducible` finds one from which no row can be left out,
for `conflict`, with the help of `minimax` where there are many columns.
"""
