"""The files that hold proteins, their labels, their profiles and other predictors' outputs."""
