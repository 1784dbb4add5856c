"""The references of the report's methods paragraph."""

from polyomic.registry import METHODS

BIBLIOGRAPHY = {
    "fsd": str(METHODS["attention_moi"].citation),
    "combat": (
        "Johnson, Li and Rabinovic (2007). Adjusting batch effects in microarray expression data using empirical "
        "Bayes methods. Biostatistics 8(1)."
    ),
    "intervals": "Nadeau and Bengio (2003). Inference for the generalization error. Machine Learning 52, 239–281.",
    "fdr": (
        "Benjamini and Hochberg (1995). Controlling the false discovery rate. Journal of the Royal Statistical "
        "Society B 57(1)."
    ),
    "moderated": (
        "Smyth (2004). Linear models and empirical Bayes methods for assessing differential expression in microarray "
        "experiments. Statistical Applications in Genetics and Molecular Biology 3(1)."
    ),
    "voom": (
        "Law, Chen, Shi and Smyth (2014). voom: precision weights unlock linear model analysis tools for RNA-seq read "
        "counts. Genome Biology 15, R29."
    ),
    "tripod": "Collins et al. (2024). TRIPOD+AI statement. BMJ 385, e078378.",
}


class Citations:
    """A reference list, numbered in the order of first citation."""

    def __init__(self) -> None:
        self.sources: list[str] = []

    def cite(self, key: str) -> str:
        """Return the number, such as "[1]", of the entry `key` of `BIBLIOGRAPHY`."""
        return self._cite_source(BIBLIOGRAPHY[key])

    def cite_model(self, name: str) -> str:
        """Return a model's display name, with the number of its publication if it has one."""
        if name not in METHODS:
            return name
        method = METHODS[name]
        if method.citation is None:
            return method.display_name
        return f"{method.display_name} {self._cite_source(method.citation)}"

    def _cite_source(self, source: str) -> str:
        if source not in self.sources:
            self.sources.append(source)
        return f"[{self.sources.index(source) + 1}]"
