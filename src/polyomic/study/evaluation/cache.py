"""A disk cache of finished fits, from which an interrupted study resumes."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import joblib

import polyomic
from polyomic.data.technical_levels import encode_technical_levels
from polyomic.exceptions import InputError
from polyomic.parameters import list_external_estimators, serialise_estimator
from polyomic.predictor.persistence.archive import create_archive, open_archive
from polyomic.predictor.persistence.codec import read_records, write_records
from polyomic.scratch import remove_abandoned_staging
from polyomic.study.evaluation.plan import EvaluationPlan


@dataclass(frozen=True)
class FitCache:
    """A directory with one file for each model and split, named by a hash of all that the fit depends on.

    The hash covers polyomic's source code, so the files need no stable format. It cannot cover the code of an external
    estimator, which is therefore never cached.
    """

    directory: Path
    study_hash: str
    #: Of the gene sets and the features' genes, on which only the fits with pathways depend.
    gene_set_hash: str = ""

    @classmethod
    def from_plan(cls, directory: Path, plan: EvaluationPlan, versions: dict[str, str]) -> Self:
        """Create or open the cache in `directory`. `versions` are those of the packages that fitting uses."""
        cohort = plan.cohort
        views = {
            name: (view.values, view.present_mask, view.undetected_mask, view.features.tolist())
            for name, view in cohort.views.items()
        }
        tables = [table.sort_index(axis=1).to_csv() for table in (cohort.covariates, cohort.batches)]
        levels = encode_technical_levels(cohort, plan.nuisance_columns or ())
        outcome = (cohort.y, cohort.weights, cohort.groups.tolist(), plan.task.name, asdict(cohort.roles))
        settings = (plan.preprocessor, plan.seed, plan.holdout, plan.device, plan.cutoff, plan.task.horizon)
        sites = [split.test_mask for split in plan.splits] if plan.is_leave_one_site_out else None
        source_code = [path.read_bytes() for path in sorted(Path(polyomic.__file__).parent.rglob("*.py"))]
        file_genes = {
            name: view.genes.to_dict() for name, view in sorted(cohort.views.items()) if view.genes is not None
        }
        gene_set_hash = joblib.hash(repr((plan.pathway_parameters, file_genes)))
        directory.mkdir(parents=True, exist_ok=True)
        remove_abandoned_staging(directory)
        return cls(
            directory.resolve(),
            joblib.hash((views, tables, levels, outcome, settings, sites, versions, source_code)),
            gene_set_hash,
        )

    def read_fit(self, plan: EvaluationPlan, spec_index: int, split_index: int | None) -> dict[str, Any] | None:
        """Return the fields of a cached `FitResult`, or None if its file is absent or damaged."""
        path = self._get_path(plan, spec_index, split_index)
        if path is not None:
            with suppress(InputError), open_archive(path) as archive:
                return read_records(archive, archive.read_json("manifest.json"), ["fit"])["fit"]
        return None

    def write_fit(self, plan: EvaluationPlan, spec_index: int, split_index: int | None, fit: dict[str, Any]) -> None:
        """Cache the fields of a `FitResult`. A full disk or an unreachable directory is ignored."""
        path = self._get_path(plan, spec_index, split_index)
        if path is not None:
            with suppress(OSError, InputError), create_archive(path) as archive:
                archive.write_json("manifest.json", write_records(archive, {"fit": fit}))

    def _get_path(self, plan: EvaluationPlan, spec_index: int, split_index: int | None) -> Path | None:
        """Return the path of a fit's file, or None if the model cannot be cached."""
        spec = plan.model_specs[spec_index]
        parameters = serialise_estimator(spec.estimator)
        if list_external_estimators(parameters):
            return None
        test_mask = None if split_index is None else plan.splits[split_index].test_mask
        selector = spec.selector, self.gene_set_hash if "pathways" in spec.selector else None
        return self.directory / joblib.hash((self.study_hash, repr(parameters), selector, spec.views, test_mask))
