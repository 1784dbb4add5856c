"""Networks on devices other than the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import polyomic as po
from polyomic.models.networks.device import resolve_device
from tests.helpers.cohorts import FAST_PARAMETERS, MODELS, make_fast_estimator, make_small_cohort, pair_with_tasks
from tests.helpers.networks import capture_untrained_network

NETWORK_CLASSES = [model_class for model_class in MODELS if "device" in make_fast_estimator(model_class).get_params()]
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA card.")


def test_resolve_device_falls_back_to_cpu_only_for_auto(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert resolve_device("auto") == "cpu"
    with pytest.raises(po.InputError, match="no CUDA card") as error:
        resolve_device("cuda")
    assert (error.value.code, error.value.setting) == ("invalid_setting", "device")


@pytest.mark.parametrize("model_class", [po.SDGCCA, po.AttentionMOI, po.MLP, po.MOANNA])
def test_forward_pass_creates_all_tensors_on_batch_device(model_class):
    """Torch's `meta` device holds no data but, like CUDA, raises an error if it is mixed with the CPU."""
    network, batch = capture_untrained_network(model_class)

    meta_fields = {name: value.to("meta") for name, value in vars(batch).items() if torch.is_tensor(value)}
    for name in ("views", "scales"):
        meta_fields[name] = [None if tensor is None else tensor.to("meta") for tensor in getattr(batch, name)]
    scores = next(network.take_networks(torch.arange(5), "meta").run_epoch(replace(batch, **meta_fields)))
    assert scores.device.type == "meta"


@requires_cuda
@pytest.mark.parametrize(("model_class", "task"), pair_with_tasks(NETWORK_CLASSES))
def test_network_trained_on_cuda_scores_like_cpu_and_can_be_saved(model_class, task, tmp_path):
    train, test = make_small_cohort(task, n=120), make_small_cohort(task, n=200, seed=1)
    cuda_model, cpu_model = (make_fast_estimator(model_class, device=device).fit(train) for device in ("cuda", "cpu"))
    assert cuda_model.score(test) > cpu_model.score(test) - 0.15
    assert np.isfinite(cuda_model.explain(test[:5])).all(axis=None)
    po.save(cuda_model, tmp_path / "model.polyomic")
    assert_allclose(po.load(tmp_path / "model.polyomic").raw_scores(test), cuda_model.raw_scores(test), atol=1e-5)


@requires_cuda
@pytest.mark.slow
@pytest.mark.parametrize(("device", "jobs"), [("auto", 2), ("cuda", 1)])
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
def test_study_runs_on_cuda(device, jobs):
    result = po.run(make_small_cohort(), parameters=FAST_PARAMETERS, folds=3, device=device, jobs=jobs)
    assert set(result.scores["status"]) == {"ok"}
    assert result.primary.at["selected", "value"] > 0.9
