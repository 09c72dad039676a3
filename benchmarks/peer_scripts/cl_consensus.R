# Time clue's consensus for benchmarks/peers.py. Arguments: the labels file, the number of nodes, a seed, k, a method.

library(clue)

arguments <- commandArgs(trailingOnly = TRUE)
path <- arguments[1]
labels <- matrix(readBin(path, "integer", file.size(path) / 4), ncol = as.integer(arguments[2]))
ensemble <- cl_ensemble(list = lapply(seq_len(ncol(labels)), function(node) as.cl_hard_partition(labels[, node] + 1L)))
set.seed(as.integer(arguments[3]))
timing <- system.time(consensus <- cl_consensus(ensemble, arguments[5], control = list(k = as.integer(arguments[4]))))
cat(timing[["user.self"]])
writeBin(as.integer(cl_class_ids(consensus)) - 1L, path)
