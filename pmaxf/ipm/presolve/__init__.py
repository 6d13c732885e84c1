"""Presolve: restate a problem so that it is smaller or taller, and give the answer back in the original terms.

candidates    the way in, for `driver`. It runs once, ahead of the working set, and uses:
  tall          which reductions to apply, so as to find the tall problem inside an LP as people write it
  dualise       the dual of a wide problem
  propagation   problems that the implied bounds settle
  face          a vertex, where the restatement loses it
light         one cheap reduction, which `all_rows` applies before each run of the interior-point loop
reductions    the single steps, each with its postsolve
"""
