"""The files that hold proteins, their labels, their profiles and other predictors' outputs.

`read` tells each file's format from its first lines, and hands it to `records` (FASTA and its relatives), `dssp`,
`profiles`, `predictors` or `protein_tables`. Each of those gives a `part` for each protein in the file. `grouping`
finds the parts that are about one protein, and `merging` makes the protein from them.
"""
