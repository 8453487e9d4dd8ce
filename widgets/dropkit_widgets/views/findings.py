"""The verdict and the Methods paragraph, kept up to date."""

from typing import Any

import ipywidgets as w

from dropkit.reports import sections
from dropkit_widgets.parts.view import View


class FindingsView(View):
    def build_widgets(self) -> tuple[list[Any], list[Any]]:
        self.summary = w.HTML()
        return [], [self.summary]

    def draw_results(self) -> None:
        self.summary.value = sections.render_findings(self.job, live=True)


class MethodsView(FindingsView):
    def draw_results(self) -> None:
        self.summary.value = sections.render_methods(self.job)
