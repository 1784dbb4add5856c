"""Access to the networks that a model builds."""

from unittest.mock import Mock, patch

import pytest

from polyomic.models.networks import trainer
from tests.helpers.cohorts import make_fast_estimator, make_small_cohort


def capture_untrained_network(model_class):
    """Return the network and the batch with which `model_class` would start training on a small cohort."""
    train_stub = Mock(side_effect=InterruptedError)
    with patch.object(trainer, "train_with_early_stopping", train_stub), pytest.raises(InterruptedError):
        make_fast_estimator(model_class).fit(make_small_cohort())
    return train_stub.call_args.args[:2]
