"""The input of a job."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from anndata import AnnData

from dropkit.io.paths import PathLike, get_sample_name
from dropkit.io.read import move_counts_to_x, read_unchecked
from dropkit.workflow.job_options import JobOptions
from dropkit.workflow.tasks import Task


@dataclass(frozen=True)
class Source:
    """A file, an AnnData or, if both are None, the simulated demo."""

    path: Path | None = None
    adata: AnnData | None = None

    @classmethod
    def from_argument(cls, source: PathLike | AnnData | None) -> Self:
        return cls(adata=source) if source is None or isinstance(source, AnnData) else cls(Path(source).expanduser())

    @property
    def is_demo(self) -> bool:
        return self.path is None and self.adata is None

    @property
    def name(self) -> str:
        return get_sample_name(self.path) if self.path else "demo" if self.is_demo else "sample"

    def load_adata(self, task: Task, options: JobOptions) -> AnnData:
        if self.adata is not None:
            return self.adata
        if self.path is None:
            return task.simulate_demo()
        adata = read_unchecked(self.path, options.genes_in)
        if options.layer == "raw" and adata.raw is not None and adata.raw.n_vars != adata.n_vars:
            adata = move_counts_to_x(adata, "raw")  # per-gene results for `.raw` do not fit the narrower `var`
            adata.raw = adata
        return adata


def simulate_raw_demo() -> AnnData:
    from dropkit import simulation

    return simulation.scenario("demo")


def simulate_cell_demo() -> AnnData:
    from dropkit import simulation

    return simulation.umi_cells(n_cells=600, n_genes=4000)
