#!/bin/bash
# Build environment.yml in PREFIX and install this checkout into it: install.sh PREFIX [MORE PACKAGES...]
# The Dockerfile and `make test-cluster` both run this.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
prefix=$1
shift

"$project/docker/create-environment.sh" "$project/environment.yml" "$prefix" "$@"
"$prefix/bin/python" -m pip install --quiet --root-user-action=ignore \
    --no-index --no-deps --no-build-isolation --force-reinstall "$project"
