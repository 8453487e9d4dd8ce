"""The live views: one that any step gets for nothing, and custom ones where the mouse does real work."""

from dropkit.workflow.job import Job
from dropkit_widgets.parts.view import View
from dropkit_widgets.views.calls import CallsView
from dropkit_widgets.views.compare import CompareView
from dropkit_widgets.views.findings import FindingsView, MethodsView
from dropkit_widgets.views.load import LoadView
from dropkit_widgets.views.paths import PathsView
from dropkit_widgets.views.qc import QcView
from dropkit_widgets.views.save import SaveView
from dropkit_widgets.views.step import StepView
from dropkit_widgets.views.umap import UmapView

_CUSTOM_VIEWS: dict[str, type[View]] = {
    "findings": FindingsView,
    "methods": MethodsView,
    "map": UmapView,
    "load": LoadView,
    "save": SaveView,
    "qc": QcView,
    "calls": CallsView,
    "paths": PathsView,
    "compare": CompareView,
}


def create_live_view(job: Job, name: str) -> View:
    return _CUSTOM_VIEWS.get(name, StepView)(job, name)
