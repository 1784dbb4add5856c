"""Added value, clinical utility, subgroups and descriptive tables."""
