# Snakemake reads this on every run.
rerun-incomplete: true  # the same command finishes a run that was killed
keep-going: true        # one failing atlas does not stop the others
scheduler: greedy       # the default starts a solver before each job
