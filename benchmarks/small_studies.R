# limma and edgeR for small_studies.py. Usage: Rscript small_studies.R trend|voom|edger DIRECTORY SAMPLE_COUNT
#
# DIRECTORY has values.bin (features × samples, as doubles by column) and designs.csv, with a row for each sample of
# each study: study, column, label and, optionally, block. The results go to results.bin: for each study, the q-values
# and the log fold changes of all features, then the seconds of CPU time.
suppressMessages(library(edgeR))

arguments <- commandArgs(trailingOnly = TRUE)
method <- arguments[1]
setwd(arguments[2])
designs <- read.csv("designs.csv")
values <- matrix(readBin("values.bin", "double", file.size("values.bin") / 8), ncol = as.integer(arguments[3]))

test_features <- function(y, samples) {
  label <- factor(samples$label)
  design <- if (is.null(samples$block)) model.matrix(~label) else model.matrix(~ label + factor(samples$block))
  terms <- 2:nlevels(label)
  if (method == "trend") {
    is_tested <- rowSums(!is.na(y)) > 0
    fit <- eBayes(lmFit(y[is_tested, ], design), trend = TRUE)
  } else {
    counts <- DGEList(y)
    is_tested <- filterByExpr(counts, design)
    counts <- calcNormFactors(counts[is_tested, , keep.lib.sizes = FALSE])
    fit <- if (method == "voom") {
      eBayes(lmFit(voom(counts, design), design))
    } else {
      glmQLFit(estimateDisp(counts, design), design)
    }
  }
  table <- if (method == "edger") {
    topTags(glmQLFTest(fit, coef = terms), n = Inf, sort.by = "none")$table
  } else {
    topTable(fit, coef = terms, number = Inf, sort.by = "none")
  }
  result <- matrix(NA_real_, nrow(y), 2)
  result[is_tested, ] <- cbind(table[[if (method == "edger") "FDR" else "adj.P.Val"]], table[[1]])
  result
}

output <- file("results.bin", "wb")
for (samples in split(designs, designs$study)) {
  y <- values[, samples$column + 1]
  seconds <- system.time(result <- suppressWarnings(test_features(y, samples)))
  writeBin(c(result, seconds[["user.self"]] + seconds[["sys.self"]]), output)
}
close(output)
