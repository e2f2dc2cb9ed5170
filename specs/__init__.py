"""What is true of causal masking: core types, the reference, probes, clauses and plans."""
