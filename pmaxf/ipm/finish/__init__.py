"""The finish on the active set, which turns an interior point into an exact optimum, or into a vertex.

gathered      the way in: it brings the rows to one rank, and decides what work the finish may take
kink_table    the problem as a table of kinks
active_set    which kinks the interior point shows to be tight, and a first basis of them
pivoting      the simplex method from that basis, which `basis` factors
highs         HiGHS's crossover, in place of `pivoting` where a vertex is many steps away
"""
