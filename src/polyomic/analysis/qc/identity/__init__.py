"""Detection of swapped, shifted and mislabelled samples."""
