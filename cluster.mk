# The tests that need PETSc, Open MPI or SLURM. CLUSTER_ENV is where their environments are kept,
# and PYTEST_ARGS goes to pytest, as in: make test-cluster PYTEST_ARGS="-k requeue"
CLUSTER_ENV ?= /var/tmp/pmaxf-cluster-$(shell id -u)

.PHONY: test-cluster
test-cluster:
	tests/cluster/run.sh "$(CLUSTER_ENV)" $(PYTEST_ARGS)
