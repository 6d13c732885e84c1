"""The CPLEX LP format. `parse` finds a file's sections, `expressions` reads its objective and rows from `tokens`, and
`declarations` reads its bounds and integers. `write` is the way back."""
