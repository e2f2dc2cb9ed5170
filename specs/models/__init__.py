"""What is true of a causal layer or model, and how to tell by running it."""
