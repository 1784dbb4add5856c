# Rscript suite_peers.R PEER TASK N_NEW N_COVARIATES, in the folder that suite_peers.py fills. It prints the seconds.
arguments <- commandArgs(trailingOnly = TRUE)
peer <- arguments[1]
task <- arguments[2]
suppressPackageStartupMessages(library(peer, character.only = TRUE))

outcome <- read.csv("y.csv")
train <- seq_len(nrow(outcome))
x <- matrix(readBin("x", "double", file.size("x") / 4, size = 4), nrow(outcome) + as.integer(arguments[3]), byrow = TRUE)
colnames(x) <- paste0("x", seq_len(ncol(x)))
y <- switch(task,
  classification = factor(outcome$y),
  regression = outcome$y,
  survival = survival::Surv(1 + outcome$y, outcome$event == "True")
)

peers <- list(
  glmnet = function() {
    of_classes <- if (nlevels(y) == 2) "binomial" else "multinomial"
    family <- switch(task, classification = of_classes, regression = "gaussian", survival = "cox")
    is_penalised <- as.numeric(seq_len(ncol(x)) > as.integer(arguments[4]))
    fit <- cv.glmnet(
      x[train, ], y, family = family, alpha = 0.5, nlambda = 40, foldid = outcome$fold, penalty.factor = is_penalised
    )
    predict(fit, x[-train, ], s = "lambda.min", type = "response")
  },
  ranger = function() {
    # With log-rank splits, one forest of 1,500 patients takes over eight minutes.
    rule <- if (task == "survival" && length(train) > 500) "maxstat"
    fit <- ranger(
      x = x[train, ], y = y, num.trees = 300, probability = is.factor(y), num.threads = 1, seed = 1, verbose = FALSE,
      splitrule = rule
    )
    predicted <- predict(fit, x[-train, ], num.threads = 1, verbose = FALSE)
    if (task == "survival") rowSums(predicted$chf) else predicted$predictions
  }
)

seconds <- system.time(scores <- suppressWarnings(peers[[peer]]()))
write.csv(matrix(scores, nrow(x) - length(train)), "scores.csv", row.names = FALSE)
cat(seconds[["user.self"]] + seconds[["sys.self"]])
