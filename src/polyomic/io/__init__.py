"""Reading input files into views, sample tables and cohorts."""
