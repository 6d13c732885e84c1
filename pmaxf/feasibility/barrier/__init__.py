"""Newton's method on the logarithmic barrier, for the analytic centre. `center` and MaxF's `centring` call it.

relative_interior    from a feasible point to one strictly inside
analytic_centre      the Newton steps from there, which use:
  slacks               the barrier's derivatives
  hessian              its Newton system
  line_search          the length of each step
streamed_centre      the same centre for rows that are not in memory
"""
