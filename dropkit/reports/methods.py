"""The Methods paragraph, from the stored results."""

from dropkit.workflow.job import Job

_DESCRIBED_OPTIONS = ("manual", "imports", "mito_genes")  # the steps' own sentences cover these


def build_methods_paragraph(job: Job) -> tuple[str, list[str]]:
    """Return the text, and the references that it cites."""
    sentences, versions = [], set()
    changed: dict[str, object] = {}
    citations: dict[str, str] = {}
    with job.begin_operation():
        for step in job.list_completed_steps(run_slow_steps=False):
            adata = job.get_workspace(step).adata
            versions.add(str(step.read_record(adata)["version"]))
            sentences.append(step.describe_methods(adata))
            citations |= step.citations
            used, defaults = step.read_options(adata).to_dict(), step.options().to_dict()
            changed |= {
                flat: used[name] for name, flat in step.get_flat_names().items() if used[name] != defaults[name]
            }
    changed |= {name: value for name, value in job.options.get_changed(job.task).items() if name == "skip"}
    settings = "; ".join(
        f"{name} = {', '.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in changed.items()
        if name not in _DESCRIBED_OPTIONS
    )
    opening = f"Counts were processed with dropkit {', '.join(sorted(versions))}." if versions else ""
    closing = f"Options were at their defaults{f', except: {settings}' if settings else ''}."
    text = " ".join(filter(None, [opening, *sentences, closing])) if versions else "No step has a current result yet."
    return text, [reference for citation, reference in citations.items() if citation in text]
