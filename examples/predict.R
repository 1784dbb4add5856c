# Predict from a polyomic model file in R, following only docs/format.md. It needs the package jsonlite.
#
#   Rscript predict.R model.polyomic samples.csv rna=rna.csv protein=protein.csv > predictions.csv
#
# Every table has samples in rows, with their IDs first. It covers the models that hold no training samples,
# without promoter averaging, and makes none of the checks of `polyomic predict`. It aligns no alleles: a variant
# that is not named as in the model counts as missing.

arguments <- commandArgs(trailingOnly = TRUE)
read_table <- function(path) read.csv(path, row.names = 1, check.names = FALSE, na.strings = c("", "NA"))
samples <- read_table(arguments[2])
n_samples <- nrow(samples)
view_arguments <- arguments[-(1:2)]
views <- lapply(sub("^[^=]*=", "", view_arguments), read_table)
names(views) <- sub("=.*", "", view_arguments)

# Reading the model file. Its indices count from 0, so they get `+ 1` where they are used.

model_directory <- tempfile()
unzip(arguments[1], exdir = model_directory)
manifest <- jsonlite::read_json(file.path(model_directory, "manifest.json"))

# The values end the .npy file, so its header need not be parsed.
read_array <- function(record) {
  shape <- unlist(record$shape)
  item_size <- c(float32 = 4, float64 = 8, int32 = 4, bool = 1)[[record$type]]
  path <- file.path(model_directory, record$file)
  bytes <- tail(readBin(path, "raw", file.size(path)), prod(shape) * item_size)
  values <- readBin(bytes, if (startsWith(record$type, "float")) "double" else "integer", prod(shape), item_size)
  if (length(shape) == 2) matrix(values, shape[1], shape[2], byrow = TRUE) else values
}

decode_value <- function(value) {
  if (!is.list(value)) return(value)
  switch(if (is.null(value[["kind"]])) "list" else value[["kind"]],
    array = read_array(value),
    names = unlist(value$values),
    map = decode_values(value$items),
    decode_values(value))
}
decode_values <- function(values) lapply(values, decode_value)

# Evaluating the nodes. Each output has `values`, a matrix with a row for each sample, and `is_present`, which marks
# the samples that have any of the node's views.

sweep_columns <- function(x, operands, operation) if (is.null(operands)) x else sweep(x, 2, operands, operation)
clip_values <- function(x, limit) pmin(pmax(x, -limit), limit)
softmax <- function(x) prop.table(exp(x - apply(x, 1, max)), 1)

normalise_values <- function(x, transform) {
  method <- transform[["function"]]
  abundances <- if (method == "relog") 2^pmax(x, 0) - 1 else pmax(x, 0)
  log_abundances <- if (method == "shift") x else log(ifelse(abundances > 1e-10 * transform$offset, abundances, NA))
  log_size_factors <- 0
  if (length(transform$references)) {
    log_ratios <- sweep_columns(log_abundances[, transform$references + 1, drop = FALSE], transform$levels, "-")
    log_size_factors <- apply(log_ratios, 1, median, na.rm = TRUE)
    log_size_factors[is.na(log_size_factors)] <- 0
  }
  log_proportions <- log2(prop.table(ifelse(is.na(abundances), 0, abundances), 1) + transform$offset)
  switch(method,
    none = x,
    shift = ifelse(x == 0, 0, x - log_size_factors),
    clr = log_proportions - rowMeans(log_proportions),
    logit = log2((pmin(abundances, 1) + 0.01) / (1.01 - pmin(abundances, 1))),
    log2(abundances / exp(log_size_factors) + transform$offset))
}

correct_batches <- function(x, effects, view_name) {
  batch_column <- manifest$about$roles$batch
  if (is.list(batch_column)) batch_column <- batch_column[[view_name]]
  batch <- match(samples[[batch_column]], unlist(effects$batches))
  is_seen <- !is.na(batch)
  x[is_seen, ] <- x[is_seen, ] * effects$scale[batch[is_seen], ] + effects$shift[batch[is_seen], ]
  x
}

preprocess_view <- function(node) {
  stopifnot(is.null(node$promoters), is.null(node$neighbours))
  view <- if (is.null(views[[node$view]])) matrix(NA_real_, 0, 0) else as.matrix(views[[node$view]])
  rows <- match(rownames(samples), rownames(view))
  has_view <- !is.na(rows)
  has_feature <- node$inputs %in% colnames(view)
  x <- view[rows, match(node$inputs, colnames(view)), drop = FALSE]
  if (!is.null(node$detection$unlisted)) x[has_view, !has_feature] <- node$detection$unlisted
  is_zero <- !is.na(x) & switch(node$detection$gaps, none = FALSE, zeros = x == 0, x <= 0)
  x[is_zero] <- NA
  is_undetected <- switch(node$detection$filling,
    limit = is.na(x) & outer(has_view, has_feature),
    cause = is_zero,
    array(FALSE, dim(x)))
  x <- normalise_values(x, node$transform)
  if (!is.null(node$batch_effects)) x <- correct_batches(x, node$batch_effects, node$view)
  x <- x[, node$columns + 1, drop = FALSE]
  is_undetected <- is_undetected[, node$columns + 1, drop = FALSE]
  x[is_undetected] <- node$limit[col(x)[is_undetected]]
  if (node$is_featurewise) x <- sweep_columns(x, node$limit, pmax)
  centred <- replace(sweep_columns(x, node$mean, "-"), is.na(x), 0)
  if (!is.null(node$loading)) {
    centred <- centred - outer(rowMeans(centred[, node$loading$references + 1, drop = FALSE]), node$loading$slopes)
  }
  list(values = clip_values(sweep_columns(centred, node$scale, "*"), node$clip), is_present = rowSums(!is.na(x)) > 0)
}

# A term is a list of levels, which gives indicators, or a linear spline.
expand_term <- function(name, term) {
  if (is.null(term[["kind"]])) return(outer(match(samples[[name]], unlist(term)), seq_along(term), "=="))
  x <- if (is.null(term$offset)) samples[[name]] else log2(pmax(samples[[name]] + term$offset, 1e-300))
  outer(pmin(x, term$high), c(term$low, unlist(term$knots)), pmax)
}

encode_covariates <- function(node) {
  x <- do.call(cbind, c(list(matrix(0, n_samples, 0)), Map(expand_term, names(node$terms), node$terms)))
  x <- sweep_columns(sweep_columns(x, node$mean, "-"), node$scale, "*")
  replace(x, is.na(x), 0)
}

# A standardised value of 0 is a missing member.
score_pathways <- function(node, x) {
  average_members <- function(values) t(rowsum(t(values[, node$columns + 1, drop = FALSE]) * node$weights, node$owners))
  divisors <- 1 - sweep_columns(1 - average_members(x != 0), node$reliability, "*")
  sweep_columns(average_members(x), node$scale, "*") / pmax(divisors, 1e-6)
}

# All samples descend all trees at once. A leaf is its own child.
predict_trees <- function(node, x) {
  indices <- matrix(node$roots + 1, n_samples, length(node$roots), byrow = TRUE)
  sample_rows <- c(row(indices))
  repeat {
    goes_right <- x[cbind(sample_rows, node$feature[indices] + 1)] > node$threshold[indices]
    child_indices <- node$children[cbind(c(indices), 1 + goes_right)] + 1
    if (all(child_indices == indices)) return(rowsum(node$value[c(indices), , drop = FALSE], sample_rows))
    indices[] <- child_indices
  }
}

# A standardised value within 0.001 of 0 is missing, and adds its expected square to the distance.
apply_radial_basis <- function(node, x, is_present) {
  squared_norms <- rowSums(replace(x^2, abs(x) < 1e-3, node$mean_square))
  products <- x %*% node$axes %*% t(node$landmarks)
  squared_distances <- outer(squared_norms, rowSums(node$landmarks^2), "+") - 2 * products
  kernel <- exp(-sqrt(pmax(squared_distances, 0) / (2 * ncol(x) * node$mean_square)))
  sweep_columns(kernel, node$mean, "-") * is_present
}

apply_attention <- function(node, inputs, present_masks) {
  token_size <- nrow(node$weights)
  t(sapply(seq_len(n_samples), function(i) {
    tokens <- matrix(unlist(lapply(inputs, function(input) input[i, ])), ncol = token_size, byrow = TRUE)
    token_mask <- rep(sapply(present_masks, `[`, i), sapply(inputs, ncol) / token_size)
    projected <- sweep_columns(tokens %*% node$weights, node$bias, "+")
    query <- projected[, 1:token_size, drop = FALSE]
    key <- projected[, token_size + 1:token_size, drop = FALSE]
    value <- projected[, 2 * token_size + 1:token_size, drop = FALSE]
    logits <- sweep_columns(query %*% t(key) / sqrt(token_size), ifelse(token_mask, 0, -1e9), "+")
    t((tokens + softmax(logits) %*% value) * token_mask)
  }))
}

apply_activation <- function(name, x) {
  switch(name,
    relu = pmax(x, 0), leaky_relu = pmax(x, x / 4), sigmoid = plogis(x),
    softmax = softmax(x), tanh = tanh(x), log = log(x))
}

compute_values <- function(node, inputs, present_masks) {
  switch(node$kind,
    covariates = encode_covariates(node),
    select = {
      blocks <- Map(function(input, columns) input[, columns + 1, drop = FALSE], inputs, node$columns)
      sweep_columns(sweep_columns(do.call(cbind, blocks), node$scale, "*"), node$shift, "+")
    },
    linear = {
      bias <- matrix(node$bias, n_samples, length(node$bias), byrow = TRUE)
      Reduce(`+`, Map(`%*%`, inputs, node$weights), bias)
    },
    vote = {
      weights <- Map(`*`, present_masks, node$weights)
      weighted_sum <- Reduce(`+`, Map(`*`, inputs, weights))
      if (node$is_mean) weighted_sum / pmax(Reduce(`+`, weights), 1e-12) else weighted_sum
    },
    pathways = score_pathways(node, inputs[[1]]),
    trees = predict_trees(node, inputs[[1]]),
    radial_basis = apply_radial_basis(node, inputs[[1]], present_masks[[1]]),
    attention = apply_attention(node, inputs, present_masks),
    activation = apply_activation(node[["function"]], inputs[[1]]),
    stop("This script does not cover the node ", node$kind))
}

evaluate_node <- function(node, sources) {
  if (node$kind == "preparation") return(preprocess_view(node))
  present_masks <- lapply(sources, `[[`, "is_present")
  list(
    values = compute_values(node, lapply(sources, `[[`, "values"), present_masks),
    is_present = Reduce(`|`, present_masks, rep(FALSE, n_samples)))
}

# The nodes are in topological order.
outputs <- list()
for (node in decode_values(manifest$nodes)) {
  outputs[[length(outputs) + 1]] <- evaluate_node(node, outputs[unlist(node$sources) + 1])
}

# Converting the scores to predictions.

scores <- outputs[[manifest$scores$number + 1]]$values
link <- decode_value(manifest$link)
predictions <- switch(link$kind,
  classes = `colnames<-`(softmax(scores), paste0("p_", unlist(link$classes))),
  levels = {
    at_most <- plogis(outer(-scores[, 1], link$thresholds, "+"))
    `colnames<-`(cbind(at_most, 1) - cbind(0, at_most), paste0("p_", unlist(link$classes)))
  },
  number = cbind(prediction = link$mean + link$sd * scores[, 1]),
  hazard = {
    cumulative_hazards <- approx(link$times, link$hazards, link$horizons, rule = 2, ties = "ordered")$y
    survival <- exp(-exp(scores) %*% cumulative_hazards)
    `colnames<-`(cbind(scores, survival), c("risk", paste0("survival_", link$horizons)))
  })
write.csv(data.frame(sample_id = rownames(samples), predictions, check.names = FALSE), row.names = FALSE)
