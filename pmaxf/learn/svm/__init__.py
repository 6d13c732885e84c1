"""Support vector machines: kernels, the three solvers, and the estimator that chooses among them."""
