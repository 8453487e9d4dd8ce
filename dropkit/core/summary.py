"""Summaries of results as text and HTML. User-supplied strings are escaped."""

from collections.abc import Iterable, Mapping
from html import escape

import pandas as pd

VERDICT_COLORS = {"pass": "#007a5a", "warn": "#9a6400", "fail": "#b23a00"}
STYLE = """
.dropkit table { border-collapse: collapse; margin: .6em 0; font-size: 13px; table-layout: auto }
.dropkit th, .dropkit td { padding: 3px 10px; border-bottom: 1px solid #8884; text-align: right }
.dropkit th:first-child, .dropkit td:first-child { text-align: left }
.dropkit img { max-width: 100% }
.dropkit .figures, .dropkit .opening { display: flex; flex-wrap: wrap; gap: 0 24px }
.dropkit figure, .dropkit .opening > div { flex: 1 1 420px; min-width: 0; max-width: 680px; margin: .5em 0 }
.dropkit .wide { overflow-x: auto }
.dropkit ul { line-height: 1.5; margin: .4em 0 }
.dropkit .verdict { color: white; border-radius: 4px; padding: 2px 9px; font-weight: 600; text-transform: uppercase }
.dropkit .facts { display: flex; flex-wrap: wrap; gap: 8px 28px; margin: .8em 0; line-height: 1.4 }
.dropkit .hint { opacity: .75; font-size: 12px; margin: 0; line-height: 1.5 }
.dropkit .notice { border-left: 4px solid #e69f00; background: #e69f0022; padding: 3px 10px; line-height: 1.5 }
.dropkit .error { border-color: #d55e00; background: #d55e0022; white-space: pre-wrap }
.dropkit .copy { user-select: all; white-space: pre-wrap; overflow-wrap: anywhere }
.dropkit .copy { line-height: 1.4; max-height: 8em; overflow: auto; background: #8882; padding: 6px; margin: 4px 0 }
.dropkit .facts b { display: block; font-size: 1.35em }
"""


def render_block(*parts: str) -> str:
    """Wrap `parts` in dropkit's stylesheet. The two ignore classes stop MathJax from parsing dollar signs."""
    return f'<div class="dropkit tex2jax_ignore mathjax_ignore"><style>{STYLE}</style>{"".join(parts)}</div>'


def render_list(lines: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(line)}</li>" for line in lines) + "</ul>"


def render_table(frame: pd.DataFrame) -> str:
    def format_number(value: float) -> str:
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"

    return f'<div class="wide">{frame.to_html(index=False, border=0, na_rep="", float_format=format_number)}</div>'


def render_statistics(figures: Mapping[str, str]) -> str:
    items = (f"<div><b>{escape(value)}</b>{escape(name)}</div>" for name, value in figures.items())
    return f'<div class="facts">{"".join(items)}</div>'


def render_badge(verdict: str) -> str:
    color = VERDICT_COLORS.get(verdict, "#555")
    return f'<span class="verdict" style="background:{color}">{escape(verdict)}</span>'


class Summary:
    """A result that displays as a headline, statistics and messages, in text and HTML."""

    messages: tuple[str, ...]

    def format_headline(self) -> str:
        raise NotImplementedError

    def format_statistics(self) -> dict[str, str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        verdict = getattr(self, "verdict", "")
        lines = [f"{verdict.upper()}: {self.format_headline()}" if verdict else self.format_headline()]
        lines += [f"  {name}: {value}" for name, value in self.format_statistics().items()]
        return "\n".join(lines + [f"  - {message}" for message in self.messages])

    def _repr_html_(self) -> str:
        verdict = getattr(self, "verdict", "")
        return render_block(
            f"<h3>{render_badge(verdict) if verdict else ''} {escape(self.format_headline())}</h3>",
            render_statistics(self.format_statistics()),
            render_list(self.messages),
        )
