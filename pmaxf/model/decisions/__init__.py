"""The terms in which `tolerate` and `repair` are stated: row groups, violation budgets and moved limits.

The two calls themselves are in `pmaxf.decisions`. These parts sit lower, because `verify`, the files and the reports
need them too.
"""
