"""A table that sorts by a click on a heading, and reports clicks on its rows."""

from collections.abc import Callable
from pathlib import Path

import anywidget
import pandas as pd
import traitlets


class Table(anywidget.AnyWidget):
    _esm = Path(__file__).with_suffix(".js")
    _css = Path(__file__).with_suffix(".css")
    content = traitlets.Unicode('{"columns": [], "data": []}').tag(sync=True)

    def __init__(self, on_click: Callable[[int], None] = lambda row: None) -> None:
        super().__init__()
        self.frame, self.on_click = pd.DataFrame(), on_click
        self.on_msg(lambda _, row, __: on_click(row))

    def show(self, frame: pd.DataFrame) -> None:
        self.frame, self.content = frame, frame.to_json(orient="split", index=False, double_precision=6)
