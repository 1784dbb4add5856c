"""The workflows behind `run`, `explore` and `predict`, with their settings and results."""
