"""The methods that solve one two-class SVM. `linear_route` and `kernel_route` choose among them."""
