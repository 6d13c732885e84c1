#!/bin/bash
# Strong and weak scaling on 1, 2, 4, ... ranks of one allocation. Submit it from the top of the checkout:
#     sbatch slurm/scaling.sbatch OUTPUT_FOLDER [options of benchmarks.scaling]
# Options given to sbatch override those below.
#SBATCH --job-name=pmaxf-scaling
#SBATCH --ntasks=64
#SBATCH --time=02:00:00
# Other jobs on the same nodes would take memory bandwidth, which is what a pass over the rows needs.
#SBATCH --exclusive

# Load the site's MPI module and activate pmaxf's environment here.
output=$1
shift

ranks=()
for ((count = 1; count <= SLURM_NTASKS; count *= 2)); do
    ranks+=("$count")
done

# Each run is a job step. The problems are written to the output folder, which every node must see.
exec python -m benchmarks.scaling --output "$output" --ranks "${ranks[@]}" \
    --launcher "srun --mpi=pmi2 -K0 -W4" "$@"
