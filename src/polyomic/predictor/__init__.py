"""Fitted models as computation graphs, which predict and explain without scikit-learn or torch.

`persistence` saves a graph in the model file format of docs/format.md.
"""
