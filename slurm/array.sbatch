#!/bin/bash
# One task for each problem. Task i writes result-i.h5 and summary-i.json in the working folder.
#     sbatch --array=0-2 slurm/array.sbatch a.h5 b.h5 c.h5
# Options given to sbatch override those below.
#SBATCH --job-name=pmaxf-array
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --time=00:30:00

# Activate pmaxf's environment here. One process needs no MPI, and uses its cores as threads.
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
problems=("$@")
task=${SLURM_ARRAY_TASK_ID:?submit this with --array}

exec pmaxf maxf "${problems[task]:?there is no problem for this task}" -o "result-$task.h5" --json >"summary-$task.json"
