"""Saving and loading: round trips, what a file discloses, and damaged files."""

import json
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import polyomic as po
from tests.helpers.cohorts import (
    MODELS,
    ROLES,
    make_fast_estimator,
    make_small_cohort,
    make_small_tables,
    pair_with_tasks,
    shuffle_tables,
)

SERIALISABLE_MODELS = [model_class for model_class in MODELS if model_class is not po.Concatenated]


@pytest.fixture
def model_path(tmp_path):
    return tmp_path / "model.polyomic"


@pytest.fixture(scope="module")
def fusion_path(tmp_path_factory):
    """A saved `Fusion`, which has most node types."""
    path = tmp_path_factory.mktemp("fusion") / "model.polyomic"
    po.save(po.Fusion().fit(make_small_cohort(covariates=["age", "sex"])), path)
    return path


def save_and_load(model, path):
    po.save(model, path)
    return po.load(path)


def read_array_shapes(path):
    with np.load(path) as arrays:
        return [arrays[name].shape for name in arrays if name != "manifest.json"]


def read_uncompressed_bytes(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def copy_model_file(source_path, target_path, edit_manifest=None, n_padding_bytes=0):
    """Copy a model file, applying `edit_manifest` in place and appending zeros to the first array."""
    with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(target_path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            content = source.read(name)
            if name == "manifest.json" and edit_manifest is not None:
                manifest = json.loads(content)
                edit_manifest(manifest)
                content = json.dumps(manifest)
            elif name == "0.npy":
                content += bytes(n_padding_bytes)
            target.writestr(name, content)


def find_node_record(manifest, record_name):
    return next(record for record in manifest["nodes"] if record["kind"] == record_name)


@pytest.mark.parametrize(("model_class", "task"), pair_with_tasks(SERIALISABLE_MODELS))
def test_load_preserves_predictions_and_attributions(model_class, task, model_path):
    roles = ROLES[task] | {"covariates": ["age", "sex"]}
    model = make_fast_estimator(model_class).fit(make_small_cohort(task, n=50, **roles))
    test = make_small_cohort(task, n=12, seed=1, **roles)
    shuffled_test = po.Cohort(*shuffle_tables(*make_small_tables(12, seed=1)), **roles)
    expected = model.raw_scores(test)

    loaded = save_and_load(model, model_path)

    assert_allclose(loaded.raw_scores(test), expected, atol=1e-6)
    assert_allclose(loaded.raw_scores(test[[2]]), expected[[2]], atol=1e-4)
    assert_allclose(loaded.raw_scores(shuffled_test)[shuffled_test.sample_ids.argsort()], expected, atol=1e-4)
    assert_allclose(loaded.explain(test[:2]), model.explain(test[:2]), atol=1e-6)


@pytest.mark.parametrize(
    "selector",
    [
        po.Chain([po.FSD(), make_fast_estimator(po.RFE)]),
        "anova+pca:3",
        "lasso",
        make_fast_estimator(po.GeneticAlgorithm),
        make_fast_estimator(po.SimulatedAnnealing),
    ],
    ids=["fsd+rfe", "anova+pca", "lasso", "ga", "sa"],
)
def test_load_preserves_selector_and_every_preprocessing_step(selector, model_path):
    simulation = po.simulate(60)
    views = {name: view.iloc[:, :60] for name, view in simulation.views.items()}
    views["species"] = views["mrna"].div(views["mrna"].sum(axis=1), axis=0)
    cohort = po.Cohort(views, simulation.samples, outcome="label", batch="sex")
    genes = pd.Series(np.arange(60) // 2, views["methylation"].columns).astype(str)
    preprocessor = po.Preprocessor(impute={"protein": "knn"}, promoters={"methylation": genes})
    model = po.Linear(preprocessor=preprocessor, selector=selector).fit(cohort)

    assert_array_equal(save_and_load(model, model_path).predict_proba(cohort), model.predict_proba(cohort))


def test_load_preserves_estimator_methods_and_parameters(model_path):
    cohort = make_small_cohort(outcome="grade")

    diablo = po.DIABLO(2, keep={"rna": 7}, selector=po.ANOVA(0.5)).fit(cohort)
    loaded = save_and_load(diablo, model_path)
    assert loaded.loadings_["rna"].equals(diablo.loadings_["rna"])
    assert loaded.votes(cohort, "mahalanobis").equals(diablo.votes(cohort, "mahalanobis"))
    assert_allclose(loaded.transform(cohort), diablo.transform(cohort), atol=1e-6)
    assert_array_equal(clone(loaded).fit(cohort).predict_proba(cohort), diablo.predict_proba(cohort))

    attention = make_fast_estimator(po.AttentionMOI).fit(cohort)
    assert_allclose(save_and_load(attention, model_path).attention(cohort), attention.attention(cohort), atol=1e-6)

    gcca = po.GCCA(2).fit(po.Cohort(make_small_tables()[0]))
    assert_allclose(save_and_load(gcca, model_path).transform(cohort), gcca.transform(cohort), atol=1e-6)


@pytest.mark.slow
def test_predict_command_imports_no_fitting_library_for_default_model(files):
    cohort = po.read_cohort({"rna": files / "rna.tsv.gz"}, files / "samples.csv", outcome="label", covariates=["age"])
    po.save(po.Fusion(selector="anova").fit(cohort), files / "model.polyomic")
    command = "predict model.polyomic --view rna=rna.tsv.gz --samples samples.csv --top 2 --out next"
    script = f"""import sys; from polyomic.cli import app
app({command.split()}, standalone_mode=False)
assert not {{"sklearn", "torch", "xgboost"}} & sys.modules.keys()"""

    subprocess.run([sys.executable, "-c", script], cwd=files, check=True)

    assert pd.read_csv(files / "next" / "scores.csv").at[0, "value"] > 0.9


@pytest.mark.parametrize("model_class", SERIALISABLE_MODELS)
def test_save_stores_training_rows_only_if_predictor_declares_them(model_class, model_path, caplog):
    parameters = {"kernel": "rbf"} if hasattr(model_class(), "kernel") else {}
    model = make_fast_estimator(model_class, **parameters).fit(make_small_cohort(n=53))
    expected = model_class in (po.SVM, po.GCCA, po.DGCCA, po.MOGONET)

    po.save(model, model_path)

    assert model.predictor_.has_training_samples == expected
    assert ("every training sample" in caplog.text) == expected
    sample_counts = {53, 42, 43}  # The cohort, and the training samples of an inner fold.
    assert any(sample_counts & set(shape) for shape in read_array_shapes(model_path)) == expected
    assert b"s007" not in read_uncompressed_bytes(model_path)


@pytest.mark.parametrize(
    ("model_class", "task"), [(po.Fusion, "classification"), (po.Fusion, "survival"), (po.Panel, "survival")]
)
def test_save_writes_no_array_that_grows_with_sample_count(model_class, task, model_path):
    def compute_array_sizes(n_samples):
        views, samples = make_small_tables(n_samples)
        cohort = po.Cohort({"rna": views["rna"]}, samples, covariates=["age", "sex"], **ROLES[task])
        po.save(model_class().fit(cohort), model_path)
        return np.array([np.prod(shape) for shape in read_array_shapes(model_path)])

    medium, large = map(compute_array_sizes, (800, 1300))

    assert len(medium) == len(large)
    # Only trees differ. In each fold, fusion and the covariates' reference have up to 160 of up to 31 nodes.
    assert large[large != medium].max(initial=0) <= 2 * 160 * 31
    assert (large != medium).sum() <= 5 * 6 * (1 + (model_class is po.Fusion))


def test_save_stores_no_follow_up_time_of_any_sample(model_path):
    views, samples = make_small_tables()
    samples["time"] += np.random.default_rng(0).random(len(samples))
    cohort = po.Cohort(views, samples, **ROLES["survival"])

    link = save_and_load(po.Fusion().fit(cohort), model_path).link

    assert np.abs(cohort.y["time"][:, None] - np.concatenate([link.times, link.horizons])).min() > 1e-5


@pytest.mark.slow
@pytest.mark.usefixtures("one_random_panel", "stub_svg_rendering")
def test_study_saves_best_model_without_training_samples(tmp_path, model_path):
    def run_and_save(**settings):
        """Return the names of the chosen and the saved model, and the report."""
        parameters = {"svm": {"kernel": "rbf"}, "forest": {"n_trees": 1, "min_samples_leaf": 30}}
        result = po.run(make_small_cohort(), parameters=parameters, folds=2, markers=False, jobs=1, **settings)
        report = result.save(tmp_path, overwrite=True).read_text()
        saved_name = po.load(model_path).about_["model"] if model_path.exists() else None
        return (result.chosen["model"], saved_name), report

    names, report = run_and_save(models="svm,forest")
    assert names == ("svm", "forest")
    assert "model.polyomic holds the next best, forest" in report

    names, report = run_and_save(models="svm")
    assert names == ("svm", None)
    assert "keep_samples=True" in report

    names, report = run_and_save(models="svm", keep_samples=True)
    assert names == ("svm", "svm")
    assert "holds values of every training sample" in report

    custom_model = po.Fusion([po.Concatenated(LogisticRegression())])
    names, _ = run_and_save(models={"custom": custom_model, "forest": "forest"})
    assert names == ("custom", "forest")


def test_save_rejects_third_party_estimator_and_leaves_no_file(tmp_path, model_path):
    with pytest.raises(po.InputError, match="without pickle"):
        po.save(po.Concatenated().fit(make_small_cohort()), model_path)
    assert not list(tmp_path.iterdir())


def test_load_rejects_truncated_corrupt_or_foreign_file(fusion_path, model_path):
    valid = fusion_path.read_bytes()
    corrupt = bytearray(valid)
    corrupt[valid.index(b"NUMPY") + 130] ^= 1
    for content in (valid[: len(valid) // 2], corrupt, b"\x80\x04pickle", b""):
        model_path.write_bytes(content)
        with pytest.raises(po.InputError, match=r"model\.polyomic is cut off, damaged or no polyomic model") as error:
            po.load(model_path)
        assert error.value.code == "unreadable_file"


@pytest.mark.parametrize(
    ("version", "message"),
    [(4, "format version 4"), (3, "no polyomic model"), (2, "no polyomic model"), (1, "no polyomic model")],
)
def test_load_rejects_newer_version_or_unknown_content(version, message, model_path):
    manifest = {"format": "polyomic", "version": version, "about": {}, "content": {"object": ["Popen", {}]}}
    with zipfile.ZipFile(model_path, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))

    with pytest.raises(po.InputError, match=message):
        po.load(model_path)


MANIFEST_EDITS = {
    "missing_key": lambda manifest: find_node_record(manifest, "covariates").pop("scale"),
    "missing_level": lambda manifest: find_node_record(manifest, "covariates")["terms"]["items"].update(sex=["f"]),
    "wrong_type": lambda manifest: find_node_record(manifest, "preparation").update(clip="five"),
    "missing_feature": lambda manifest: find_node_record(manifest, "preparation")["inputs"]["values"].pop(),
    "unknown_function": lambda manifest: find_node_record(manifest, "preparation")["transform"].update(function="eval"),
    "cycle": lambda manifest: find_node_record(manifest, "select").update(sources=[len(manifest["nodes"]) - 1]),
    "invalid_children": lambda manifest: find_node_record(manifest, "trees").update(
        children=find_node_record(manifest, "trees")["value"]
    ),
    "swapped_weights": lambda manifest: find_node_record(manifest, "linear")["weights"].reverse(),
    "missing_class": lambda manifest: manifest["link"]["classes"].pop(),
    "missing_roles": lambda manifest: manifest["about"].pop("roles"),
    "missing_link": lambda manifest: manifest.update(link=None),
}


@pytest.mark.parametrize("edit_name", MANIFEST_EDITS)
def test_load_rejects_inconsistent_manifest(edit_name, fusion_path, model_path):
    copy_model_file(fusion_path, model_path, MANIFEST_EDITS[edit_name])

    with pytest.raises(po.InputError, match="damaged"):
        po.load(model_path)


def test_load_accepts_recompressed_file(fusion_path, model_path):
    copy_model_file(fusion_path, model_path, edit_manifest=lambda manifest: None)

    assert po.load(model_path).classes_.tolist() == ["case", "control"]


@pytest.mark.parametrize("n_padding_bytes", [8, 100 << 20])
def test_load_rejects_padded_array_without_reading_it(n_padding_bytes, fusion_path, model_path):
    copy_model_file(fusion_path, model_path, n_padding_bytes=n_padding_bytes)

    tracemalloc.start()
    try:
        with pytest.raises(po.InputError, match="damaged"):
            po.load(model_path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak_bytes < 10 << 20
