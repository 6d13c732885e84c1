"""A tall matrix whose rows are split across ranks."""
