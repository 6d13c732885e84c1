"""Commands run as jobs, under SLURM or on this machine. There is no daemon: a job is a folder of small files."""
