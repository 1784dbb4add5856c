"""Predictor graphs built from the fitted parameters of each method."""
