#!/bin/bash
# An elastic LP on a few ranks with many threads each: here one rank for each socket of a 2 x 16-core node.
#     sbatch slurm/hybrid.sbatch PROBLEM RESULT [pmaxf options]
# Options given to sbatch override those below.
#SBATCH --job-name=pmaxf-hybrid
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=16
#SBATCH --time=01:00:00

# Load the site's MPI module and activate pmaxf's environment here.
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
problem=$1 result=$2
shift 2

# srun does not inherit --cpus-per-task in every SLURM release. Binding keeps a rank's threads beside its rows.
exec srun --mpi=pmi2 -K0 -W4 --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores \
    pmaxf elastic "$problem" -o "$result" "$@"
