"""Run a command as a SLURM job, or in the background on this machine, and follow it from any later shell.

1. `cli.jobs.submit` checks the command, and makes a `submission` from the user's `options` and the site's `config`.
   `resources` adds the memory that it needs.
2. `script` writes it as a batch script, which `job` hands to `slurm` or to `local`.
3. For each task the script executes the `supervisor`, which runs the command and writes reports in the job's `folder`.
4. `status` reads those reports, and asks SLURM only where they leave the state open.
"""
