# Usage: Rscript soupx.R FOLDER, which holds cells.mtx and empties.mtx. Writes corrected.mtx there, and
# prints the seconds that clustering and SoupX take.
suppressMessages({library(SoupX); library(Seurat); library(Matrix)})
setwd(commandArgs(TRUE)[1])
load_counts <- function(name) {
  counts <- as(readMM(paste0(name, ".mtx")), "CsparseMatrix")
  dimnames(counts) <- list(paste0("g", seq_len(nrow(counts))), paste0(name, seq_len(ncol(counts))))
  counts
}
cells <- load_counts("cells")
empties <- load_counts("empties")
set.seed(1)
seconds <- system.time({
  object <- FindVariableFeatures(NormalizeData(CreateSeuratObject(cells), verbose = FALSE), verbose = FALSE)
  object <- RunPCA(ScaleData(object, verbose = FALSE), npcs = 30, verbose = FALSE)
  object <- FindClusters(FindNeighbors(object, dims = 1:30, verbose = FALSE), verbose = FALSE)
  channel <- estimateSoup(SoupChannel(empties, cells, calcSoupProfile = FALSE), soupRange = c(0, Inf))
  estimate <- function(...) {
    autoEstCont(setClusters(channel, Idents(object)), doPlot = FALSE, forceAccept = TRUE, verbose = FALSE, ...)
  }
  # With few clusters it finds no markers, and advises lowering these two.
  channel <- tryCatch(estimate(), error = function(e) estimate(tfidfMin = 0.3, soupQuantile = 0.5))
  corrected <- adjustCounts(channel, roundToInt = TRUE, verbose = 0)
})[["elapsed"]]
invisible(writeMM(corrected, "corrected.mtx"))
cat(seconds, "\n")
