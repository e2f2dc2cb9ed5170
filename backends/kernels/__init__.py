"""The built-in kernels, one module per library."""
