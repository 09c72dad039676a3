"""The solver's thresholds. Each stands beside a test that fails when its rule is switched off."""

# Which nodes to heed. A node is related if its association is this many standard errors above chance.
RELATED = 8  # test_outnumbered_good_nodes
# Two nodes share a voice if their errors are this closely correlated, and by this many standard errors.
SHARED_ERRORS = 0.4  # test_copies_share_one_voice_and_nodes_that_are_only_right_keep_theirs
CLEAR = 3  # test_small_overlaps_do_not_pass_for_copies
# A node with this Cramér's V to another is no witness to that one's reliability.
COPY = 0.9  # test_many_copies_do_not_vouch_for_each_other

# What kind of ensemble it is. A node has about k clusters if it is within this share of k.
ABOUT = 0.3  # test_nodes_finer_than_k
# The nodes see patches if this share of the overlaps that chance would give is lacking.
PATCHY = 0.15  # test_thin_stretches
# A cluster with fewer sampled objects may be a stray, and with under twice as many cannot fill a table.
STRAY_OBJECTS = 10  # test_clusters_of_a_few_objects

# Starts. Two clusters match if they share this much of the smaller, or have this `surprise`.
MATCH_SHARE = 0.3  # test_stretches_that_hold_few_of_each_cluster
MATCH_SURPRISE = 1.5  # test_noisy_stretches
# If the model moves less of the majority than this, no other start is tried.
PLAIN = 0.01  # test_a_majority_that_the_model_doubts

# Joining pieces. Splitting a cluster along one node's line gains as much as the prior loses. So the prior counts
# more, by this over the votes per object.
ONE_NODES_SPLIT = 0.75  # test_one_nodes_split_of_a_large_cluster
# The nats lost for each object of a piece that is joined to another with which it shares no label.
APART = 0.1  # test_clusters_never_seen_together

# Choosing between solutions. The model's likelihood counts once where a node's typical cluster has this many objects.
FULL_ROW = 30  # test_noise_near_chance
# The nats gained for each label that a node's matching keeps.
KEPT = 1.5  # test_mixed_draws_that_likelihood_alone_gets_wrong
# The nats lost for each object in a part of a cluster that nothing joins to the rest.
ADRIFT = 0.7  # test_mixed_draws_that_likelihood_alone_gets_wrong
# A model that matches the weighted nodes this much worse than their majority does is defying the weights.
DEFIANT = 0.05  # test_weights_beat_the_model
# The panel is widened when the model expects to have misplaced this share of the sample.
DOUBT = 0.01  # test_noise_near_chance

# What to tell. Two clusters could change places at a cut if that loses fewer nats than this.
SEAM_NATS = 20  # test_an_open_seam_is_told
# Doubts about a smaller share of the objects are not told.
WORTH_TELLING = 0.02  # test_clusters_never_seen_together

# Choosing k. The nodes prefer a solution if their mean gain is this many standard errors.
SUPPORT = 4  # test_nodes_with_one_k_get_it
# The nodes' counts are alike if, but for a twentieth at each end, they are within this factor.
ALIKE = 2.5  # test_a_split_that_few_nodes_make
# A level is respected if the finer nodes cut across the next one this many times as much.
JUMP = 10  # test_a_sweep_over_blobs
# It must also have this share of the highest modularity.
FIT_LEVEL = 0.5  # test_outliers_are_no_level
# Modularity has a flat top and leans coarse, so the finest level this near the top is taken.
FLAT = 0.012  # test_modularity_takes_the_fine_end_of_its_top

# Limits on work. Raising one costs time or memory.
MODEL_CELLS = 6_000_000  # objects or rows, times clusters
MAX_STEPS = 15
SETTLED = 0.001  # the share of objects that may still move in the last step
NEGLIGIBLE = -7  # nats below an object's likeliest cluster
MARGIN = 0.002  # the nats per object that make a gain worth another round
REJOINS = 3
JOIN_NEIGHBOURS = 3
RECENT_VOTES = 8  # per object, that the chain matches a node to
SIMILARITY_OBJECTS = 2_000  # for a typical node
WITNESSES = 16
MAX_PIECES = 240
GRAPH_OBJECTS = 8_000
LINKED_OBJECTS = 600
LINKED_PATTERNS = 1_200
SEAM_WORK = 30_000_000  # cells, in one sweep
