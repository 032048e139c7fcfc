"""A whole run: its steps, its estimate and its submission to SLURM."""
