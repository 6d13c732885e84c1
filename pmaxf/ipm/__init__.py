"""The interior-point method and the working set that keeps it small."""
