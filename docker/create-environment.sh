#!/bin/bash
# Build a conda environment, unless PREFIX already holds it: create-environment.sh FILE PREFIX [MORE PACKAGES...]
set -euo pipefail
file=$1 prefix=$2
shift 2

recipe=$(cat "$file" && echo "$@")
if [[ ! -f $prefix/recipe || $(<"$prefix/recipe") != "$recipe" ]]; then
    PIP_ROOT_USER_ACTION=ignore micromamba create --yes --quiet --prefix "$prefix" --file "$file" "$@"
    echo "$recipe" >"$prefix/recipe"
fi
