"""The thresholds between measurements and a consensus. Most rules stand beside a test that fails without them.

A value marked `tables` or `views` was tuned on two thirds of the sets of `benchmarks.one_table` or
`benchmarks.multiview`, and held on the rest.
"""

# Scaling. This share of the values at each end of a column may be glitches, and so must not set its scale.
WILD_SHARE = 0.001  # test_a_glitch_does_not_set_the_scale
# A sensor with more skew than this gets a logarithmic scale, from this quantile of its positive values.
LONG_TAIL, KNEE_QUANTILE = 1, 0.1  # test_a_long_tailed_sensor_keeps_its_low_levels_apart
# How many ranges a column's words weigh together, and a category that the other columns foretell.
WORDS_WEIGHT = 2  # test_shares_are_not_stretched_and_words_share_one_scale
CATEGORY_WEIGHT = 0.5  # test_a_category_counts_only_as_far_as_other_columns_foretell_it
# So many columns whose ranges are mostly within this factor are measurements of one kind.
WIDE_COLUMNS, ALIKE_WIDE_RANGES = 50, 10  # test_many_like_columns_keep_their_proportions
# A table of counts has at least so many columns, and at most this share of cells that are not 0.
COUNT_COLUMNS, COUNT_FILL = 20, 0.4  # test_counts_are_clustered_by_their_shares
# A column of 0 and 1 with this share of ones is a flag, not a rare count.
COMMON_COLUMN = 0.1  # test_flags_beside_measurements_are_no_counts
# Up to so many columns are also tried in their own units, if their ranges are within this factor. More are also
# tried as directions.
NARROW_COLUMNS, ALIKE_RANGES = 12, 50  # test_blobs_in_a_row_are_not_cut_across

# One view's best cut. A cluster's leak is the share of the links to so many neighbours that leave it.
NEIGHBOURS = 10  # test_shapes_are_followed
# Rows so many times as far from their k-means centres as nearly all others are join the sample that is cut.
FAR_GROUP = 2  # test_a_far_cluster_as_rare_as_glitches_is_found
# What the fit by Gaussians counts beside the log of the leak.
FIT_WEIGHT = 3  # tables
# Leaks that are well below this count as alike.
LEAK_FLOOR = 0.005  # tables
# A count is tried if a cluster would have so many objects, and is compared with at least so many larger ones.
OBJECTS_PER_CLUSTER, LOOK_AHEAD = 5, 3  # tables
# Another count is named if its fit is this near the best.
ALSO_FITS = 0.05

# Structure: the standard errors by which a cluster stands apart, or the nats of evidence for a valley.
APART = 1.5  # test_a_few_objects_in_clear_groups_are_structure
VALLEY_NATS = 8  # test_a_spiral_is_structure, test_an_even_spread_has_no_two_humps_from_any_side
# Two humps: the most kurtosis along them and the least across, where a bell has 3; their tails, in deviations, where an
# even spread has 1.7; and the fewest objects that show these. test_clusters_that_overlap_are_structure
HUMP_KURTOSIS, HUMP_TAILS, HUMP_OBJECTS = (2.2, 2.6), 1.9, 500

# Confidence and stability.
WALK_STEPS, RESAMPLES, RESAMPLED_SHARE = 4, 10, 0.8  # test_confidence_finds_the_wrong_objects; tables

# The candidates. In polishing, a node's pool counts as so many independent clusterings.
POLISH_VOICES = 1  # views
# Without k, the objects on which all the nodes' own clusterings coincide are a cluster if they are this share.
CROSSED_SHARE = 0.01  # test_views_that_each_show_another_trait_are_crossed
# Agreement divides information by this power of the consensus's entropy: 1 would favour few clusters, and 0.5 many.
ENTROPY_POWER = 0.75  # test_without_k_the_fleet_finds_clusters_that_no_node_sees_alone

# The referee. This share of a view's merit is the distance between clusters, and the rest what neighbours foretell.
SEPARATION_SHARE = 0.25  # test_a_cut_through_a_gap_has_more_merit_than_one_through_a_lump; views
# A solution whose clusters all leak less than this, in most views, earns the log of the ratio besides.
CLEAR_LEAK = 0.05  # test_a_dominant_cluster_stays_whole_though_all_views_would_halve_it_alike
# Entropy is charged in full once the nodes' information, times this, would cover it.
ENTROPY_CHARGE = 0.65

# Limits on work. Raising one costs time or memory.
DIMENSIONS = 20
PROJECTION_CELLS = 10_000_000
CATEGORY_COLUMNS = 1_000
MOST_CLUSTERS = 256  # above it, a node holds one clustering
MOST_TRIED = 30  # clusters in one table, unless more stand clearly apart
MOST_CHOSEN = 120
FEW = 8  # states in a log, or values of the trait that one view of several shows
K_MEANS_OBJECTS = 20_000
LANDMARKS = 2_000
COUNT_OBJECTS = 1_000
STRUCTURE_OBJECTS = 2_000
REFEREE_OBJECTS = 2_000
MIXTURE_STEPS = 20
POLISH_STEPS = 25
EMBEDDING_STARTS = 8
