"""The model file format, and migrations from earlier versions."""
