"""The routes, in a module for each step."""
