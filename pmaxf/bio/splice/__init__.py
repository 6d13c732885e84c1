"""Splice sites: windows of DNA around an AG or a GT, and the SVM that scores them.

`read` gives labelled `windows`. The `classifier` maps them to `features`, among which are those of the
`string_kernels`, and `tuning` chooses its C and calibrates it. `scanning` finds the candidates of a whole sequence,
`output` writes their scores, and `validation` measures a model.
"""
