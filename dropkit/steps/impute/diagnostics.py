"""Charts of an imputation's checks, and of scImpute's mixture."""

import numpy as np
from anndata import AnnData
from scipy.special import gammainc, ndtr

from dropkit.charts.chart import Chart, Layer
from dropkit.charts.palette import BLUE, GREY, ORANGE
from dropkit.core.sparse import sum_rows
from dropkit.models.imputers.mixture import ZERO, fit_mixture, to_log_scale
from dropkit.steps.impute import STEP
from dropkit.steps.impute.sample import ImputedSample


def build_mixture_chart(sample: ImputedSample, gene: str | None = None) -> Chart:
    """Return a gene's values, with scImpute's two fitted components."""
    column = sample.locate_genes(gene, gene)[0]
    counts = sample.matrices[0][sample.cells]
    logged = to_log_scale(counts[:, [column]], sum_rows(counts))
    values, fit = logged.toarray().ravel() + ZERO, fit_mixture(logged)
    heights, edges = np.histogram(values, 40, (0, max(values.max(), 1)))
    centres = (edges[1:] + edges[:-1]) / 2
    layers = [Layer("bars", centres, heights, GREY, "Observed", size=edges[1])]
    if is_fitted := np.isfinite(fit.weight[0]):
        dropout, expressed = np.diff([gammainc(fit.shape, fit.rate * edges), ndtr((edges - fit.mean) / fit.sd)])
        layers.append(Layer("lines", centres, len(values) * fit.weight * dropout, ORANGE, "Dropout (Gamma)", size=2))
        layers.append(
            Layer("lines", centres, len(values) * (1 - fit.weight) * expressed, BLUE, "Expressed (Normal)", size=2)
        )
    title = f"{sample.adata.var_names[column]}: {'fitted mixture' if is_fitted else 'no fit'}"
    return Chart(title, "log10(CPM + 1.01)", "Cells", layers)


def _build_bar_chart(title: str, measure: str, heights: dict[str, float]) -> Chart:
    x, y = np.arange(len(heights)), np.array(list(heights.values()), float)
    if np.isnan(y).any():
        return Chart(title, note="Too few entries were imputed for this check.")
    layers = [Layer("bars", x[:-1], y[:-1], GREY, size=0.6), Layer("bars", x[-1:], y[-1:], BLUE, size=0.6)]
    layers.append(Layer("text", x, y, names=[f"{value:.4g}" for value in y], align="center"))
    return Chart(title, "", measure, layers, xticks=list(heights))


def build_check_charts(adata: AnnData) -> list[Chart]:
    """Return the held-out error beside two baselines, and the shuffled control."""
    if not (checks := STEP.read_record(adata)["checks"]):
        return [Chart(title, note="This check was not run.") for title in ("Held-out error", "Shuffled control")]
    held_out, shuffled = checks["held_out"], checks["shuffled"]
    errors = {
        "No imputation": held_out["no_imputation"],
        "Gene means": held_out["gene_mean"],
        "Imputed": held_out["imputed"],
    }
    correlations = {"Raw": shuffled["raw"], "Imputed": shuffled["imputed"]}
    return [
        _build_bar_chart("Held-out error: lower is better", str(held_out["measure"]), errors),
        _build_bar_chart("Shuffled control: should not rise", "Gene-gene |r|, 99th percentile", correlations),
    ]
