"""Choose the task of the job that the views of one AnnData share."""

from anndata import AnnData

from dropkit.workflow.job import Job
from dropkit.workflow.tasks import TASKS, Task


def create_view_job(adata: AnnData) -> Job:
    return Job(adata, task=min(TASKS.values(), key=lambda task: task.rank).name)


def extend_task(job: Job, task: Task) -> None:
    """Raise the task of `job` to one that covers `task`, and adopt the options of the stored results."""
    adata = job.adata
    if task is TASKS["impute"]:
        job.set_options(impute=True)
    is_cell = adata.obs.get("is_cell")
    if is_cell is not None and not is_cell.all():
        task = TASKS["run"] if task is TASKS["impute"] else task
    elif task is TASKS["run"] and (is_cell is not None or "imputed" in adata.layers):
        task = TASKS["impute"]  # only cells are left, so there is nothing to call
    job.task = max(job.task, task, key=lambda candidate: candidate.rank)
    job.adopt_stored_options()
