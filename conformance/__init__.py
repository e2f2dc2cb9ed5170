"""A conformance harness for causal masking."""
