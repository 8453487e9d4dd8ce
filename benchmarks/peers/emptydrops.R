# Usage: Rscript emptydrops.R MATRIX.mtx [LOWER]. Prints the seconds that emptyDrops takes, then the cells' columns.
# Alpha is infinite, as it is by default from DropletUtils 1.28.
suppressMessages(library(DropletUtils))
arguments <- c(commandArgs(TRUE), 100)
counts <- as(Matrix::readMM(arguments[1]), "CsparseMatrix")
set.seed(1)
seconds <- system.time(result <- emptyDrops(counts, lower = as.numeric(arguments[2]), alpha = Inf))[["elapsed"]]
cat(seconds, which(result$FDR <= 0.001), "\n")
