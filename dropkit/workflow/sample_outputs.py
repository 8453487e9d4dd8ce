"""One sample's files in an output directory. `NAME_summary.json` records their sample, and which task wrote each."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dropkit.core.counts import Counts
from dropkit.core.errors import check_format


def read_summary(path: Path) -> dict[str, Any]:
    """Return the summary at `path`. It is empty if the file is missing or is not dropkit's."""
    try:
        summary = json.loads(path.read_bytes())
        version = summary["format_version"]
    except OSError, ValueError, KeyError, TypeError:
        return {}
    check_format(version, str(path))
    return summary


@dataclass(frozen=True)
class SampleOutputs:
    directory: Path
    name: str
    counts: Counts
    shape: tuple[int, int]
    input_path: Path | None

    def get_path(self, suffix: str) -> Path:
        return self.directory / f"{self.name}_{suffix}"

    @property
    def summary_path(self) -> Path:
        return self.get_path("summary.json")

    def matches(self, summary: dict[str, Any]) -> bool:
        """Test whether `summary` describes this sample."""
        if "input" in summary:
            return summary["input"]["sample"] == self.counts.sample_id
        if "rank_curve" not in summary:
            return False
        # Format 1 has no sample ID, but the shape and the largest total distinguish samples.
        identity = summary["n_barcodes"], summary["n_genes"], summary["rank_curve"]["total"][0]
        return identity == (*self.shape, self.counts.totals.max())

    def read_own_summary(self) -> dict[str, Any]:
        summary = read_summary(self.summary_path)
        return summary if self.matches(summary) else {}

    def contains_input(self, path: Path) -> bool:
        return self.input_path is not None and self.input_path.resolve().is_relative_to(path.resolve())
