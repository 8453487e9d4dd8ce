"""The layout of every HTML file: one self-contained page."""

import re
from html import escape
from pathlib import Path

from dropkit import __version__
from dropkit.charts import canvas

GENERATOR = '<meta name="generator" content="dropkit'


def render_page(title: str, body: str) -> str:
    """Return a page with a table of contents of its `h2` headings, and the script of the figures."""
    style = "".join(path.read_text(encoding="utf-8") for path in (Path(__file__).with_name("page.css"), canvas.STYLE))
    links: list[str] = []

    def add_anchor(heading: re.Match[str]) -> str:
        links.append(f'<a href="#part-{len(links) + 1}">{heading[1]}</a>')
        return f'<h2 id="part-{len(links)}">{heading[1]}</h2>'

    body = re.sub(r'<h2(?: id="[^"]*")?>([^<]*)</h2>', add_anchor, body)
    body = body.replace("</h1>", f'</h1><nav aria-label="Contents">{"".join(links)}</nav>', 1)
    body += f'<script type="module">{canvas.load_script()}</script>'
    return (
        f'<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n{GENERATOR} {__version__}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>{style}</style>\n</head>\n<body>\n{body}\n</body>\n</html>\n"
    )
