"""What is asked of an attention kernel."""
