"""Results in; HTML, terminal text, JSON and JUnit out."""
