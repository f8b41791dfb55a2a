"""The constants of the subsampled VAR regime.

Derived: follows from theory or from the code's layout. Numerical: bounds time, memory or rounding error.
Tuned: chosen on the paper's simulation, with monotone and non-monotone links and with shared noise.
"""

# Likelihood
SLOPE, NOISE, DRIFT = range(3)  # Derived: the parameter layers. NOISE is upper triangular, with log variances.
EDGE_DRIFT_SD = 0.3  # Tuned: prior SD of an edge's first-step drift, over its slope. Less reads curvature as edges.
SELF_DRIFT_SD = 0.15  # Tuned: the same for a region's slope on itself.
SELF_PRIOR_MEAN, SELF_PRIOR_SD = 0.5, 0.5  # Tuned: a weak prior that fixes the sign which an even k leaves open.
MIN_INITIAL_SELF_SLOPE = 0.3  # Numerical: nearer to 0, the gradient of the k-th power vanishes.
NEGATIVE_SELF_Z = -3.0  # Tuned: z below which a self slope starts negative, at an odd k.

# Optimizer
MAX_BLOCK_SIZE = 100_000  # Numerical: elements in one block of the information matrix, so that it stays in the cache.
MAX_ITERATIONS = 40  # Numerical.
MAX_STEP_HALVINGS = 8  # Numerical.
MAX_BFGS_UPDATES = 4  # Numerical: per factorization of the information matrix.
ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = 0.05, 0.002  # Numerical: of the expected gain; relative to the gain so far.
FINITE_DIFFERENCE = 1e-6  # Numerical.

# Hill climbing
MAX_ROUNDS = 40  # Numerical.
SINGLE_MOVE_COUNT = 4  # Numerical: single moves that are refitted before the search stops.
MAX_PREDICTED_LOSS = 3.0  # Tuned: of a move that is still refitted, since the quadratic approximation errs.
CANDIDATES_PER_REGION, MIN_CANDIDATES = 6, 100  # Numerical: the size of the quadratic approximation.
SUBSTITUTE_BONUS = 2.0  # Tuned: added to the score of a term between adjacent regions, so that reversals are tried.

# Model selection
SHARED_NOISE_PENALTY = 5.0  # Tuned: beyond an edge's penalty. Less lets shared noise replace true edges.
MAX_STEPS = 6  # Numerical: more steps fit almost alike, and cost their square.
DEFAULT_STEPS, ALTERNATIVE_STEPS = 3, (1, 2, 5)  # Tuned: the values tried where k is unknown.
NOMINAL_Z = 2.0  # Derived: a lag that is significant at 5% by itself.
STRONG_Z = 3.0  # Tuned: a lag that is seldom chance, even among many pairs.
MAX_UNSUPPORTED_TERMS = 10  # Numerical: the excess of terms without a strong lag at which a search is abandoned.
MAX_EXCESS_DRIFT = 20  # Tuned: sum of squared drifts beyond 1 each. Above it, a region stands in for a confounder.

# Regression
BASIS_SIZE, SQUARE_INDEX = 4, 3  # Derived: the nonlinear terms of each region, and the index of its square.
NONLINEAR_ENTRY_P_VALUE = 0.002  # Tuned: below it, a region's nonlinear terms are removed from a residual.
MIN_ROWS_PER_TERM = 10  # Numerical: bounds the number of nonlinear terms in one equation.
IMPUTATION_ITERATIONS = 4  # Numerical.

# Nonlinear edges
SCREENING_RATE = 0.5  # Numerical: expected chance pairs per region that get the robust test.
MAX_DEPENDENT_PER_REGION = 8  # Tuned: more dependent follow-ups indicate a latent confounder, and select no pair.
DEPENDENCE_FWER = 0.02  # Tuned: the probability that any two unrelated follow-ups count as dependent.
DIRECT_EDGE_ALPHA = 0.01  # Tuned: level of the tests that keep a nonlinear lag beside another path.

# Reporting
FDR_DIVISOR = 4  # Tuned: the search admits a false edge with a probability of about fdr over this.
GLOBAL_TEST_DIVISOR = 10  # Tuned: the graph is empty unless some q-value is below fdr over this.
DIRECT_PENALTY_MULTIPLE = 2  # Tuned: beside another path, an edge is undecided below this many penalties.
