"""The tests behind each status, made on the user's own data. The solvers and `verify` share them.

    optimality   `optimal`: the KKT conditions. Start here. Its three parts are in
      primal         how far a row may miss its limit,
      stationarity   how far c + q∘x may differ from Aᵀy + z, and
      limits         the compiled sums that make up the duality gap.
    proofs       `infeasible` and `unbounded`: Farkas certificates and rays
    centrality   the answers of `center`
    violation    whether MaxF counts a row as violated
    verify       applies all these to a finished result. `decisions` first restates one of `tolerate` or `repair`.

Throughout, the *terms* of a sum are the magnitudes of its parts added up: |a|·|x| for a row and |A|ᵀ|y| for a column.
The rounding error of a sum is in proportion to its terms. *Units* are the typical sizes of `model.units`.
"""
