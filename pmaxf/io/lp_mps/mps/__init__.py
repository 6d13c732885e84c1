"""The MPS format. `sections` finds a file's sections and their lines, and `parse` reads them, with `bounds` and
`sets` for two of its rules. `write` is the way back."""
