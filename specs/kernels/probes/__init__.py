"""Crafted inputs whose right answer is known exactly."""
