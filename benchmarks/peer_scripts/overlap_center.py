"""Time graph-tool's consensus for benchmarks/peers.py. Arguments: the labels file, the number of nodes, a seed."""

import sys
import time

import graph_tool
import numpy as np
from graph_tool.inference import partition_overlap_center

path, n_nodes, seed = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
labels = np.fromfile(path, np.int32).reshape(n_nodes, -1)
graph_tool.openmp_set_num_threads(1)  # idle threads would spin, and count as its time
graph_tool.seed_rng(seed + 1)  # it takes 0 to mean unseeded
start = time.process_time()
consensus, _ = partition_overlap_center(labels)
print(time.process_time() - start)
consensus.astype(np.int32).tofile(path)
