"""Labelled tables in CSV, TSV, LIBSVM and HDF5 files. Each rank keeps only its own rows."""
