"""Pictures of solver results and of evaluations."""
