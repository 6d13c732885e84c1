"""The `pmaxf` command. It parses, calls the public API, writes the output and sets the exit code.

`invocation` lists the commands and parses a command line, and `main` runs it. `command` shows how one is written.
They are in `solver_commands`, `result_files`, `problem_files`, `info`, `jobs` and `learn`. Those import what is
heavy only when they run, so that `--help` and a mistyped option answer at once.
"""
