"""Migrate stored results to the current format. Every reader of results enters through `open_workspace`.

Format 1 has no keys, and does not list each step's slots. Format 2 has the droplet model, cell quality and the verdict
inside its "qc" and "call" records, and no stored embedding. The calls, scores, counts and cluster numbers of both are
preserved; what they did not store is computed. Their batch state needs no migration.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from dropkit.core.counts import get_cell_mask, get_source_matrix
from dropkit.core.errors import FORMAT_VERSION, InputError
from dropkit.core.parallel import limit_threads
from dropkit.core.records import CLEANED, list_records, write_record
from dropkit.core.sparse import hash_rows
from dropkit.engine import runner
from dropkit.engine.provenance import hash_values
from dropkit.engine.step import Step, StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.models.embedding.fit import DAMAGED, INTACT
from dropkit.steps import callers, cell_quality, droplets, embedding, verdict
from dropkit.steps import filter as filtering
from dropkit.steps.cells import AUTOMATIC_CALL
from dropkit.steps.embedding.run import embed_strata, run_embedding
from dropkit.steps.reasons import DAMAGED as DAMAGED_REASONS
from dropkit.steps.verdict.classify import classify_barcodes
from dropkit.workflow.parameter_files import migrate_options
from dropkit.workflow.tasks import list_steps

type Records = dict[str, dict[str, Any]]

_FORMAT_1_SLOTS = {
    "qc": {"var": ["pct_dropout_by_counts", "ambient", "mito"]},
    "call": {"obs": ["is_cell", "dropkick_score", "dropkick_label", "call_reason"], "var": ["dropkick_coef"]},
    "impute": {"layers": ["imputed", "dropout"]},
    "compare": {"obs": ["compare_cluster"]},
}
_RECOMPUTED_STEPS = (droplets.STEP, cell_quality.STEP, embedding.STEP, verdict.STEP, filtering.STEP)


def open_workspace(adata: AnnData, spill_directory: Path | None = None) -> Workspace:
    """Return a workspace on `adata`, with its stored results in the current format."""
    workspace = Workspace(adata, list_steps(), spill_directory)
    if int(list_records(adata).get("format_version", FORMAT_VERSION)) < FORMAT_VERSION:
        with workspace.begin_operation(), workspace.roll_back_on_error(), limit_threads(-1):
            _migrate_results(workspace)
        workspace.layer, workspace.disabled_steps = None, {}
    return workspace


def _migrate_results(workspace: Workspace) -> None:
    adata = workspace.adata
    stored = list_records(adata)
    write_record(adata, "format_version", FORMAT_VERSION)
    if any("account" in sample for sample in stored.get("samples", {}).values()):  # a merge of clean cells
        write_record(adata, CLEANED, {"n_barcodes": adata.n_obs})
    records = {step.name: dict(stored[step.name]) for step in workspace.steps if step.name in stored}
    if not records:
        return
    for name, record in records.items():
        # Release 0.2.0 raised the format version of any file that it read, so format 1 is detected per record.
        if "slots" not in record:
            _upgrade_format_1(adata, name, record)
        if CLEANED in stored:
            record["options"] = {key: value for key, value in record["options"].items() if key != "layer"}
    workspace.layer = next(iter(records.values()))["options"].get("layer")
    workspace.disabled_steps = dict.fromkeys(records.get("account", {}).get("options", {}).get("skip", ()), "skip")
    valid_names = {name for name in records if _describes_matrix(workspace, records, name)}
    markers = records.get("cell_quality", {}).get("markers")

    _upgrade_format_2(adata, records)
    valid_names |= {"callers"} if "compare" in valid_names else set()
    for step in workspace.steps:
        if step.name in records:
            record = records[step.name]
            options = {key: value for key, value in record["options"].items() if key in step.options.get_specs()}
            write_record(adata, step.name, record | {"options": options, "key": "", "fingerprint": ""})
    if "call" in records:
        _store_barcode_classes(workspace, records["call"] | records.get("account", {}))
    with suppress(InputError):  # the counts are gone, as after normalising X: only the stored tables can be shown
        if "call" in records and "call" not in valid_names:
            _embed_subset(workspace, markers)
        _adopt_results(workspace, valid_names, markers)


def _upgrade_format_1(adata: AnnData, name: str, record: dict[str, Any]) -> None:
    record |= {"slots": _FORMAT_1_SLOTS[name], "version": "0.1.0"}
    if name == "qc":
        record["gene_floor"] = record["options"]["min_genes"]
        record["mito_genes"] = adata.var_names[adata.var["mito"].to_numpy(bool)].tolist() if "mito" in adata.var else []
    if name == "call":
        figures = record["figures"]
        empty_count = adata.n_obs - figures["n_cells"] - figures.get("n_dying", 0)
        record |= {"kind": "raw", "figures": {"n_empty": empty_count, **figures}}
        if "call_reason" in adata.obs:
            reasons = adata.obs["call_reason"].astype(str).replace("only common genes", "other background")
            adata.obs["call_reason"] = reasons.astype("category")
    record["options"] = migrate_options(record["options"], 1)


def _describes_matrix(workspace: Workspace, records: Records, name: str) -> bool:
    """Test whether an old record is of this matrix. A subset inherits the records of its parent."""
    adata = workspace.adata
    try:
        if "fingerprint" in records[name]:
            return records[name]["fingerprint"] == workspace.get_cached(
                "format 2 fingerprint", None, lambda: _compute_format_2_fingerprint(workspace)
            )
        if name == "impute":
            return "imputed" in adata.layers
        return records.get("qc", {}).get("input") == workspace.get_counts().sample_id
    except InputError:
        return False


def _compute_format_2_fingerprint(workspace: Workspace) -> str:
    adata = workspace.adata
    matrix = get_source_matrix(adata, workspace.layer)
    columns = [
        adata.obs_names,
        adata.var_names,
        *(column for _, column in adata.var.filter(like="feature_type").items()),
    ]
    names = [list(map(str, np.asarray(column)[:: len(column) // 50_000 + 1])) for column in columns]
    return hash_values(matrix.shape, hash_rows(matrix, np.arange(matrix.shape[0])), names)


def _upgrade_format_2(adata: AnnData, records: Records) -> None:
    """Split the records by the steps of format 3. Options that a step does not have are dropped by the caller."""
    if qc := records.get("qc"):
        base = {"options": qc["options"], "version": qc["version"], "slots": {}}
        quality = {"material": "whole cells", "nuclear_from": ""} | records.get("cell_quality", {})
        quality.pop("markers", None)
        records["droplets"] = base | {"kind": records.get("call", qc).get("kind", "raw")}
        records["cell_quality"] = quality | base | {"min_genes": qc["gene_floor"]}
        embedding_options = qc["options"] | records.get("compare", {}).get("options", {}) | {"seed": qc["seed"]}
        records["embedding"] = base | {"options": embedding_options, "markers": []}
        obsolete = ("gene_floor", "soups", "profiles", "verdict", "messages", "figures", "kind", "libraries")
        records["qc"] = {key: value for key, value in qc.items() if key not in obsolete}
    if "call" in records and "is_cell" in adata.obs:
        adata.obs[AUTOMATIC_CALL] = get_cell_mask(adata)  # the later steps of format 2 were fitted on the edited calls
    if comparison := records.get("compare"):
        table = comparison["callers"].iloc[1:].reset_index(drop=True)[["caller", "available", "note"]]
        columns = [name for caller in table["caller"] if (name := f"is_cell_{caller}") in adata.obs]
        adata.obs[callers.ANY_CALLER] = adata.obs[columns].any(axis=1)
        records["callers"] = {
            "options": comparison["options"],
            "version": comparison["version"],
            "slots": {"obs": [*columns, callers.ANY_CALLER]},
            "callers": table,
        }
        comparison["slots"] = {"obs": ["is_cell_dropkit", "compare_cluster"]}
        comparison.pop("lasting", None)
    if imputation := records.get("impute"):
        imputation["skipped_cells"] = imputation.pop("cells_left_alone", [])
        imputation["checks"] = {
            name.replace("planted", "simulated"): check for name, check in imputation["checks"].items()
        }


def _store_barcode_classes(workspace: Workspace, old_record: dict[str, Any]) -> None:
    """Store the classes with the old verdict. For a subset they stay, and for the whole matrix they are recomputed."""
    adata = workspace.adata
    steps = [step for step in workspace.steps if step.find_record(adata) and step.name not in workspace.disabled_steps]
    steps = [step for step in steps if step is not cell_quality.STEP]
    try:
        output = classify_barcodes(adata, steps).to_output(
            {key: old_record[key] for key in ("verdict", "messages", "figures")}
        )
    except KeyError:  # the user has deleted a column of the calls
        return
    exclusions = output.record["exclusions"]
    exclusions["count"] = [old_record["figures"].get(f"n_{name}", 0) for name in exclusions["name"]]
    provenance = {"options": {}, "version": old_record["version"], "key": "", "fingerprint": ""}
    write_record(adata, verdict.STEP.name, output.record | provenance | {"slots": {"obs": list(output.obs)}})
    adata.obs = adata.obs.assign(**output.obs)
    adata.uns |= output.uns


def _store_embedding(workspace: Workspace, output: StepOutput, markers: Any) -> None:
    """Store `output` with the clusters of format 2, if there are any: old messages refer to their numbers."""
    adata = workspace.adata
    if markers is not None and embedding.CLUSTER in adata.obs:
        obs = {**output.obs, embedding.CLUSTER: adata.obs[embedding.CLUSTER].array}
        output = replace(output, record=output.record | {"markers": markers}, obs=obs)
    runner.store_output(workspace, embedding.STEP, _read_options(workspace, embedding.STEP), output)


def _embed_subset(workspace: Workspace, markers: Any) -> None:
    adata = workspace.adata
    is_damaged = adata.obs.filter(["call_reason"]).isin([reason.value for reason in DAMAGED_REASONS]).any(axis=1)
    strata = np.select([get_cell_mask(adata), is_damaged.to_numpy()], np.array([INTACT, DAMAGED], np.int8), -1)
    _store_embedding(workspace, embed_strata(workspace, strata, _read_options(workspace, embedding.STEP)), markers)


def _read_options(workspace: Workspace, step: Step) -> Any:
    return replace(step.read_options(workspace.adata), layer=workspace.layer)


def _adopt_results(workspace: Workspace, valid_names: set[str], markers: Any) -> None:
    """Give the old results of this matrix current keys, and compute the results that they require."""
    adata = workspace.adata
    steps = [
        step for step in workspace.steps if step.name in valid_names or (step is verdict.STEP and "qc" in valid_names)
    ]
    for step in runner.add_providers(workspace, steps).values():
        options = _read_options(workspace, step)
        if step is embedding.STEP:
            _store_embedding(workspace, run_embedding(workspace, options), markers)
        elif step in _RECOMPUTED_STEPS or step.name not in valid_names:
            runner.run_step(workspace, step, options)
        else:
            provenance = {
                "key": runner.compute_key(workspace, step, options),
                "fingerprint": workspace.get_fingerprint(),
            }
            write_record(adata, step.name, step.read_record(adata) | provenance)
