"""Checking by allele frequency that a view counts the same alleles as a model that does not name them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from polyomic.data.variants import MAX_DOSAGE
from polyomic.data.view import View
from polyomic.exceptions import InputError
from polyomic.formatting import format_count, format_list
from polyomic.messages import Setting
from polyomic.notes import Note
from polyomic.predictor.nodes.preprocessing import ViewTransform

#: Training means are float32. One allele more or less among 500,000 samples moves a mean by 2e-6.
_MEAN_TOLERANCE = 1e-6
#: Frequencies of 0.4 to 0.6 cross 0.5 between populations. Michigan Imputation Server and TwoSampleMR likewise
#: decline to orient A/T and C/G variants near 0.5.
_MIN_FREQUENCY_MARGIN = 0.1
#: The likelihood ratio that decides between the two orientations. Under the binomial model, it favours the wrong one
#: this strongly for at most 1 variant in 10,000.
_MIN_LOG_LIKELIHOOD_RATIO = np.log(1e4)


def check_allele_frequencies(
    view_name: str, view: View, features: pd.Index, transforms: Sequence[ViewTransform]
) -> Note:
    """Raise InputError unless `features` demonstrably count the training alleles, or the user has stated so.

    They do if every mean dosage equals its training mean, as in the training cohort itself, or if every variant's
    minor allele is clearly the same as in training. No dosage is changed, since that would make a prediction depend
    on the other samples.
    """
    training_means = pd.Series(np.nan, features)
    for transform in transforms:
        training_means = training_means.fillna(pd.Series(transform.mean, transform.features))
    dosages = pd.DataFrame(view.select_observed(features), columns=features, dtype=float).dropna(axis=1, how="all")
    means = dosages.mean()
    training_means = training_means[means.index]

    # Binomial log-likelihood of the allele count at the training frequency p, minus that at 1 - p.
    frequencies = (training_means / MAX_DOSAGE).clip(0.01, 0.99)
    log_ratios = dosages.count() * (2 * means - MAX_DOSAGE) * np.log(frequencies / (1 - frequencies))
    is_informative = (frequencies - 0.5).abs() > _MIN_FREQUENCY_MARGIN
    is_verified = is_informative & (log_ratios > _MIN_LOG_LIKELIHOOD_RATIO)
    is_equal = (means - training_means).abs() < _MEAN_TOLERANCE
    reversed_features = means.index[is_informative & (log_ratios < -_MIN_LOG_LIKELIHOOD_RATIO)]

    subject = f"the model knows no alleles for {format_count(len(features), 'variant')}"
    warning = ""
    if len(reversed_features):
        warning = (
            f" The allele frequencies of {len(reversed_features):,} indicate exchanged alleles "
            f"({format_list(reversed_features, 3)})."
        )
    if is_equal.all():
        return Note(f"{view_name}: {subject}. Their mean dosages equal the training means.", "alleles")
    if is_verified.all():
        return Note(f"{view_name}: {subject}. Each has the same minor allele as in training, by frequency.", "alleles")
    if view.allele_options.assume_same_alleles:
        return Note(
            f"{view_name}: {subject}. They are taken to be the same as in training, as stated.{warning}", "alleles"
        )
    raise InputError(
        t"In view {view_name!r}, {subject}, and allele frequencies do not confirm that {(~is_verified).sum():,} of "
        t"them ({format_list(means.index[~is_verified], 3)}) count the same allele as in training.{warning} "
        t"Exchanged alleles would reverse the predictions. Train the model again from the VCF or PLINK file, so that "
        t"it stores the alleles. Or, if this file has the same REF and ALT as the training file, set "
        t"{Setting('layouts', {view_name: {'alleles': 'same'}})}.",
        code="ambiguous_input",
    )
