"""Result tables, their schema and their files. Plots and reports use nothing else."""
