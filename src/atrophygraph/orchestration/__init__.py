"""What the Snakefile needs besides its rules: the plan, the handlers and the tasks, typed and testable."""
