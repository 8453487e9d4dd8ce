"""Find the job that a view belongs to, and detect whether the front end is interactive."""

from weakref import WeakValueDictionary

from anndata import AnnData
from IPython import get_ipython

from dropkit.workflow.job import Job
from dropkit.workflow.tasks import Task
from dropkit.workflow.view_tasks import create_view_job, extend_task

# A job lives as long as one of its views, and keeps its AnnData's id from being reused.
_JOBS: WeakValueDictionary[int, Job] = WeakValueDictionary()


def is_live() -> bool:
    """Interactive front ends accept input. papermill and nbconvert declare that they do not."""
    kernel = getattr(get_ipython(), "kernel", None)
    return kernel is not None and bool(kernel.get_parent().get("content", {}).get("allow_stdin", True))


def get_job(data: AnnData | Job, task: Task) -> Job:
    """Return the job that all views of an AnnData share, extended to cover `task`."""
    if isinstance(data, Job):
        return data
    if not isinstance(data, AnnData):
        raise TypeError(f"A view takes an AnnData, not {type(data).__name__}. Open a file with dk.read(path) first.")
    job = _JOBS.get(id(data))
    if job is None or job.adata is not data:
        job = _JOBS[id(data)] = create_view_job(data)
    extend_task(job, task)
    return job
