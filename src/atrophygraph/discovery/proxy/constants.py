"""Every constant of the trajectory model and of regime selection.

Each is derived (it follows from theory), numerical (it bounds time or keeps a matrix invertible) or tuned (set on
simulations with seeds below 1,000; the scenario that depends on it is named). Standard units are SDs of the adjusted
levels and slopes. The limits for outliers are in `stats.scan_cleaning`, and those of the subsampled VAR in `fast`.
"""

# Regime selection
MIN_SLOW_CORRELATION = 0.7  # Tuned on `paper-k1`: correlation between visits from which the trajectory model applies.
MAX_FAST_REGIONS = 32  # Tuned: more regions than this that mostly correlate are an atlas, not a sparse VAR.
REGIME_TEST_LEVEL = 0.002  # Tuned on `cohort-unreliable`: family-wise level of each test for measurement error.
MAX_UNIT_RATIO = 5.0  # Tuned: ratio of the two visits' SDs beyond which the follow-up is in another unit.

# Weights
SHRINKAGE_PER_REGION = 2.0  # Tuned on `cohort-n70`: subjects per region that a covariance's diagonal target is worth.
MIN_VARIANCE = 1e-6  # Numerical: keeps covariances of noise-free data invertible.
MIN_PREDICTABLE_VARIANCE = 0.4  # Tuned on `cohort-hubs`: squared canonical correlation beyond chance that is signal.
MAX_ERROR_NOISE = 0.06  # Tuned on `visits*`: relative noise of the true slopes' covariance up to which it is used.
MAX_LEVERAGE = 0.9  # Numerical: bounds the correction for estimated weights when regions outnumber subjects.

# Priors, in standard units. They matter only where the data cannot separate two terms.
SELF_TERM_SD = 0.03  # Tuned on few regions: prior SD of a level's effect on its own slope.
SELF_TERM_RELATIVE_SD = 0.2  # Tuned: added to it, as a fraction of the marginal self term.
FEW_REGIONS_SELF_TERM_SD = 0.06  # Tuned: added among few regions, so that no edge stands in for a self term.
TYPICAL_ERROR_FRACTION = 0.8  # Tuned on `cohort`: of the variance of change, where the visits are nearly alike.
ERROR_FRACTION_SD = 0.3  # Tuned on `cohort-unreliable`: of that fraction, in all regions together.
OFFSET_SD_RATIO = 4.0  # Derived: over two years, error can be several times the variance of a true slope.
HISTORY_SD = 0.7  # Derived: an edge's history is at most as long as the onsets of its two regions.
LOG_ONSET_SD = 0.5  # Derived: onsets between 3 and 10 years lie within 1.2 SD of their geometric mean.
KNOWN_LOG_ONSET_SD = 0.15  # Tuned on few regions: around the onsets that three or more visits give.
MIN_RATE_VARIANCE = 0.2  # Numerical: floor on a true slope's variance in the starting value of an onset.
MIN_PRIOR_Z = 0.4  # Numerical: a term whose prior SD is below this many standard errors is left out.

# Stepwise selection
ENTRY_FRACTION = 0.8  # Tuned on `cohort`: a term is tried at this fraction of the threshold, to displace a correlate.
MIN_COLLINEARITY = 0.1  # Tuned on `cohort`: variance inflation, less 1, from which a term counts as such a correlate.
HISTORY_FRACTION = 0.8  # Derived: of the threshold, for histories, whose candidates are about a tenth of all pairs.
HISTORY_PENALTY = 2.0  # Tuned: chi-square by which a history term must exceed the edge that it competes with.
MAX_ROUNDS = 30  # Numerical: of one stepwise selection.
TRIAL_ROUNDS = 4  # Numerical: of a selection that only compares two explanations.
MAX_ENTRIES = 2  # Numerical: times that a term may enter, which prevents cycling.
SERIES_PER_PARENT = 5  # Numerical: bounds a target's parents in a small cohort.
MAX_LINEARIZATIONS = 4  # Numerical: Gauss-Newton steps of the bilinear model.
MAX_LINEARIZATION_STEP = 0.35  # Tuned on `visits-obvious`: a larger change of a coefficient calls for another step.

# Latent confounders. Costs are in units of chi-square.
LEADING_LEVEL_COUNT = 8  # Tuned on `clinic-unlabelled`: principal components in which a confounder is likeliest.
LEADING_SLOPE_COUNT = 3  # Tuned: the same for the slopes.
REGIONS_PER_FACTOR = 4  # Tuned on `clinic-unlabelled-d20`: leaves enough dimensions to find edges in.
REGIONS_PER_SHARED_RATE = 15  # Tuned on `visits`: per principal component of the rates that is projected out.
MAX_FACTORS = 10  # Numerical: bounds the time of the search.
MIN_SEARCH_REGIONS = 6  # Derived: among fewer regions, a rank-one matrix fits any two edges.
FEW_REGIONS = 12  # Tuned on `clinic-unlabelled-d8`: among fewer, edges must also be isolated.
MIN_DOMINANT_CORRELATION = 0.4  # Tuned: mean correlation between regions that suggests unrecorded head size.
MAX_SIZE_TEST_REGIONS = 32  # Tuned: among more, that component is removed without a test.
MIN_UNTESTED_CORRELATION = 0.3  # Tuned on `cohort-hubs`: the mean correlation from which it is.
SINGULAR_VALUE_MARGIN = 0.7  # Derived: upper tail of the largest singular value of noise (Tracy-Widom), in SEs.
FACTOR_PARAMETER_COST = 0.6  # Tuned on `clinic-unlabelled`: cost of a loading, beside that of its precision.
FACTOR_PREFERENCE = 10.0  # Tuned on `clinic-unlabelled-d20`: edges must cost this much less than a confounder.
CLEAR_GAIN_RATIO = 1.5  # Numerical: edges that explain this multiple of a confounder's gain need no closer comparison.
DIAGNOSIS_TEST_LEVEL = 0.01  # Tuned: level at which diagnoses differ, in level and in slope.
SIBLING_TEST_LEVEL = 0.05  # Tuned on few regions: level of the test that an edge's confounder moves a third region.
MIN_MULTIPLE_TARGET_REGIONS = 9  # Tuned on few regions: from this many, a confounder moves more than one slope.
MAX_CONFOUNDED_PARENTS = 3  # Numerical: sources per target in `severity_edges`.

# Tests
SCREENING_Z = 2.0  # Tuned on `cohort-shared-rates`: z from which a symmetric covariance could pass selection.
UNCONFIRMED_MULTIPLE = 30  # Tuned on `visits-sparse-two-n2000`: pairs that share a rate, per one that is selected.
FEW_EDGES = 8  # Tuned on `visits-sparse-*`: up to this many selected edges, half of the rate is reserved.
SHARED_PAIRS_PER_REGION = 4  # Tuned on two visits a year apart: a larger family shows onsets that error hides.
FAMILY_DECAY_EXPONENT = 4  # Tuned on `visits`: how fast the time-reversal family shrinks beyond `FEW_EDGES`.
MIN_FAMILY_SIZE = 100  # Tuned on few regions: no q-value is below this multiple of its p-value.
EMPTY_GRAPH_STRICTNESS = 4  # Tuned on `*-no-edges`: a lone edge needs a family-wise p-value below fdr over this.
MAX_EMPTY_GRAPH_RELIEF = 12  # Tuned on `cohort-error`: edges up to which that test is relaxed for each further one.
MAX_ONSET_ITERATIONS = 4  # Numerical: Gauss-Newton steps for the onsets of the time-reversal test.
ONSET_TOLERANCE = 0.2  # Numerical: root mean square step in the log onsets that is taken linearly.
SIGNIFICANT_Z = 3.0  # Tuned on `visits-acquired-n2000`: of one curvature, and of a rate that two regions share.
COUPLED_PAIRS_PER_REGION = 1.75  # Tuned on `visits-acquired-n2000`: the family of edges through acquired loss.
MAX_ACQUIRED_SOURCES = 2  # Tuned on `visits-acquired-n2000`: per target, added on the evidence of curvature.
MIN_POOLED_Z = 2.33  # Derived: a one-sided test at 1% of the curvature pooled over the selected histories.
MIN_CURVATURE_Z = 0.0  # Tuned on `visits-acquired-n2000`: of one edge, once the pooled curvature is significant.
MEDIAN_CHI_SQUARE = 0.455  # Derived: median of a chi-square with one degree of freedom.
BLOCK_SIZE = 1024  # Numerical: rows at a time, which bounds memory.

# Effects
MAX_ATTENUATION = 0.25  # Tuned on `cohort-unreliable`: upper bound of the errors-in-variables correction.
PATH_RELATIVE_SD = 0.15  # Tuned: error in what other paths carry, whose links are estimated and may be nonlinear.
DIRECT_P_VALUE = 0.002  # Tuned on `cohort-n5580`: below it, an edge beside a path is direct.
MEDIATED_P_VALUE = 0.05  # Tuned on `cohort-n5580`: above it, the edge is mediated. In between it is undecided.
CONFIDENCE_Z = 1.96  # Derived: half-width of a 95% interval, in standard errors.
DEFICIT_PERCENT = 10.0  # Derived: the source's deficit in the definition of `effect_percent_per_year`.
