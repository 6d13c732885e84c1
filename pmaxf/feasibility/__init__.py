"""Systems that may not be feasible: the elastic LP, centres, MaxF and conflicts."""
