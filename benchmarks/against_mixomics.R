# Run in the folder that against_r.py fills. It prints the seconds last.
options(rgl.useNULL = TRUE)
suppressPackageStartupMessages({
  library(dplyr) # mixOmics 6.3 calls its n() without importing it
  library(mixOmics)
})

y <- factor(read.csv("y.csv")$y)
read_view <- function(file) {
  x <- matrix(readBin(file, "double", file.size(file) / 4, size = 4), length(y), byrow = TRUE)
  dimnames(x) <- list(seq_along(y), paste0(file, seq_len(ncol(x))))
  x
}
views <- sapply(list.files(pattern = "f32$"), read_view, simplify = FALSE)
design <- 0.1 * (1 - diag(length(views)))

set.seed(0)
seconds <- system.time({
  grid <- lapply(views, function(view) c(10, 50, 250))
  tuned <- tune.block.splsda(views, y, ncomp = 2, test.keepX = grid, design = design, folds = 5, progressBar = FALSE)
  perf(block.splsda(views, y, ncomp = 2, keepX = tuned$choice.keepX, design = design), folds = 5)
})
cat("\n", seconds[["user.self"]] + seconds[["sys.self"]])
