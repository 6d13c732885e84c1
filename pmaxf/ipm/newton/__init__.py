"""The back ends that factor and solve the Newton system. `system` is their interface, and `backends` picks one.

normal       `lapack`: the dense normal equations
augmented    `qdldl`: the sparse augmented system on one rank, by `ordering` and `ldl`, or by SuperLU with pivoting
petsc        `petsc`: a sparse system spread over the ranks
"""
