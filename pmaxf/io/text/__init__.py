"""Text in and out.

`compression` opens any text file. `cells` reads a delimited table, in the `layout` that `detection` finds from its
first lines with the help of `delimiters` and `header`. `spreadsheet` writes tables to files, and `terminal` aligns
them for a screen.
"""
