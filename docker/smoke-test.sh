#!/bin/bash
# Check the pmaxf on PATH: on two ranks, with LAPACK and with PETSc, it gives answers that `pmaxf verify` accepts.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

cat >problem.lp <<'END'
Maximize
 3 x + 2 y
Subject To
 first: x + y <= 4
 second: x + 3 y <= 6
 third: x <= 3
End
END
for backend in lapack petsc; do
    mpiexec -n 2 pmaxf solve problem.lp -o result.h5 --backend "$backend" --json --quiet >summary.json
    python -c "import json; s = json.load(open('summary.json')); assert s['ranks'] == 2 and abs(s['objective'] - 11) < 1e-6, s"
    pmaxf verify problem.lp result.h5
done
echo "pmaxf works on two ranks"
