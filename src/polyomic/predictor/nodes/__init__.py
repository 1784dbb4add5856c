"""The node types of a predictor graph."""
