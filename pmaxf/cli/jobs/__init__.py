"""`pmaxf.submit`, and the commands that submit and follow jobs. Running a job is the work of `pmaxf.jobs`."""
