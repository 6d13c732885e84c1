"""The papers' applications: membrane, coil, secondary structure, splice sites and threading."""
