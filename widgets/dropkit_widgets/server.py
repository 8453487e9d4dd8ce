"""The plugin's server side: it copies templates for signed-in users who may write files."""

import os
from pathlib import Path
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.utils import url_path_join
from tornado import web

from dropkit.reports.lab import PENDING
from dropkit.reports.templates import NOTEBOOKS, copy_template


class NotebooksHandler(APIHandler):
    auth_resource = "contents"

    @web.authenticated
    @authorized
    def post(self) -> None:
        body = self.get_json_body() or {}
        root = Path(self.contents_manager.root_dir)

        def resolve_path(key: str) -> Path:
            path = Path(os.path.abspath(root / str(body.get(key, ""))))
            if not path.is_relative_to(root) or not path.exists():
                raise web.HTTPError(404, "That path is not in JupyterLab's directory.")
            return path

        if body.get("template") not in NOTEBOOKS:
            raise web.HTTPError(400, "There is no such template.")
        try:
            path = copy_template(
                body["template"], resolve_path("directory"), resolve_path("input") if "input" in body else None
            )
        except OSError as error:
            hint = "Start a notebook from the launcher in a directory of your own, and choose the file there."
            raise web.HTTPError(403, "A notebook cannot be written here (%s). %s", error.strerror, hint) from error
        self.finish({"path": path.relative_to(root).as_posix()})


class PendingHandler(APIHandler):
    auth_resource = "contents"

    @web.authenticated
    @authorized
    def post(self) -> None:
        self.finish({"path": os.environ.pop(PENDING, None)})


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    routes = {"notebooks": NotebooksHandler, "pending": PendingHandler}
    handlers = [(url_path_join(server.base_url, "dropkit", route), handler) for route, handler in routes.items()]
    server.web_app.add_handlers(".*$", handlers)
