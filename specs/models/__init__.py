"""What is asked of a layer or a whole model."""
