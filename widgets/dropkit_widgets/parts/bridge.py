"""An unseen widget through which a view asks the JupyterLab plugin for something. Elsewhere it does nothing."""

import json
import os
from pathlib import Path

import anywidget


class Bridge(anywidget.AnyWidget):
    _esm = Path(__file__).with_suffix(".js")

    def open_file(self, path: Path) -> None:
        """A notebook or a page, in a tab of its own."""
        self.send({"open": Path(os.path.relpath(path)).as_posix()})

    def set_parameters(self, **values: object) -> None:
        """Rewrite lines of the notebook's `parameters` cell, so that a restart or a batch run has them too."""
        self.send(
            {
                "parameters": {
                    name: json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
                    for name, value in values.items()
                }
            }
        )
