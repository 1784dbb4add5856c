"""The comparison of two arms: their balance at baseline, the average effect, and its variation."""
