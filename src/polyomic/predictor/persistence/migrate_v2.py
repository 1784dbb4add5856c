"""The migration of a manifest from format 2 to format 3."""

import re
from typing import Any

#: Release 0.2 tested for the second of two classes, unless its name matched this pattern.
_CONTROL_NAME_PATTERN = re.compile(
    r"controls?|ctrl|hc|healthy.*|normal|benign|neg(ative)?|no|no[nt]?[\W_].*|nonresponder|w(ild.?)?t(ype)?"
)


def migrate_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a format 2 manifest with the fields of format 3."""
    view_names = sorted({node["view"] for node in manifest["nodes"] if node["kind"] == "preparation"})
    development = manifest["development"]
    covariate_link = development and development["covariate_link"]
    if development:
        development = development | {
            "covariate_link": _migrate_link(covariate_link, [], None),
            "fingerprints": development["fingerprints"] | {"is_legacy": True},
        }
    link = manifest["link"] and _migrate_link(manifest["link"], view_names, covariate_link)
    return manifest | {"link": link, "development": development}


def infer_legacy_positive_class(classes: list[Any], positive: Any) -> Any:
    """Return the class to which release 0.2 applied the cut-off, given the stored `positive`."""
    if positive is not None or len(classes) != 2:
        return positive
    return classes[0] if _CONTROL_NAME_PATTERN.fullmatch(str(classes[1]).lower()) else classes[1]


def _migrate_link(link: dict[str, Any], view_names: list[str], covariate_link: dict[str, Any] | None) -> dict[str, Any]:
    if link["kind"] == "classes":
        return link | {"positive": infer_legacy_positive_class(link["classes"], link["positive"])}
    if link["kind"] != "number":
        return link
    # Format 2 has one margin. A sample that lacks a view gets the wider one of the covariates-only model.
    margins = [[[], max(link["margin"], covariate_link["margin"])]] if covariate_link and view_names else []
    return link | {"view_names": view_names, "view_set_margins": margins}
