"""Per-feature association tests and effect sizes."""
