"""Hypothesis strategies over `Case`, for properties of your own."""

from causalcheck.specs.strategies import *  # noqa: F403
