"""Layers and whole models, one module per framework."""
