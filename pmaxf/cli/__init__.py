"""The `pmaxf` command. It parses, calls the public API, writes the output and sets the exit code."""
