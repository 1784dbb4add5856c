"""Illumina methylation probe IDs, which from EPIC v2 on have a suffix, as in `cg00000029_TC21`."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

_SUFFIXED_PROBE_PATTERN = re.compile(r"(cg\d{8}|ch\.\w+\.\d+[FR]|rs\d+)_[TB][CO][12]\d+")


def strip_probe_suffix(name: str) -> str:
    """Return a probe ID without its suffix, and any other name unchanged."""
    match = _SUFFIXED_PROBE_PATTERN.fullmatch(name) if "_" in name else None
    return match[1] if match else name


def match_probe_aliases(requested: pd.Index, available: pd.Index) -> pd.DataFrame:
    """Pair each requested probe that is not available with the available probes of the same site.

    Returns
    -------
    DataFrame
        One row for each pair, with its indices in the columns `requested` and `available`.
    """
    absent_indices = np.flatnonzero(~requested.isin(available))
    absent_sites = {
        index: strip_probe_suffix(name)
        for index, name in zip(absent_indices, map(str, requested[absent_indices]), strict=True)
        if name.startswith(("cg", "ch.", "rs"))
    }
    indices_by_site = defaultdict(list)
    for index, name in enumerate(available.tolist() if absent_sites else ()):
        indices_by_site[strip_probe_suffix(name)].append(index)
    pairs = [(index, match) for index, site in absent_sites.items() for match in indices_by_site.get(site, ())]
    return pd.DataFrame(np.array(pairs, dtype=int).reshape(-1, 2), columns=["requested", "available"])


def add_probe_aliases(genes: pd.Series, probes: pd.Index) -> pd.Series:
    """Extend `genes`, indexed by probe ID, to the `probes` whose IDs differ from those only by a suffix."""
    pairs = match_probe_aliases(probes, genes.index)
    if pairs.empty:
        return genes
    aliases = pd.DataFrame({"probe": probes[pairs["requested"]], "gene": genes.to_numpy()[pairs["available"]]})
    return pd.concat([genes, aliases.drop_duplicates().set_index("probe")["gene"]])
