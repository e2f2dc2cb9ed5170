"""The kernel clauses, one function each."""
