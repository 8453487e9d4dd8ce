"""A control for any option, made from its declaration."""

from collections.abc import Callable
from typing import Any

import ipywidgets as w

from dropkit.core.option_spec import OptionSpec
from dropkit.core.summary import render_block

CONTROL_STYLE = {"style": {"description_width": "initial"}}
_PLACEHOLDERS = {
    "imports": "NAME=PATH",
    "labels": "none",
    "layer": "X",
    "color": "score, or type a gene",
    "search": "search",
}


def create_control(name: str, spec: OptionSpec) -> Any:
    style = {"description": spec.label or name.replace("_", " ").capitalize(), "tooltip": spec.help, **CONTROL_STYLE}
    if spec.kind is bool:
        return w.Checkbox(indent=False, layout={"width": "auto"}, **style)
    if spec.choices and spec.is_list and not spec.default:
        return w.SelectMultiple(options=spec.choices, rows=len(spec.choices), **style)
    if spec.choices:
        unset = [("(automatic)", None)] if spec.default is None else []
        return w.Dropdown(options=[*unset, *zip(spec.choices, spec.choices)], layout={"width": "auto"}, **style)
    if spec.kind is float and spec.max_value == 1 and spec.default is not None and not spec.is_list:
        return w.FloatSlider(min=0.01, max=0.99, step=0.01, **style)
    is_number = spec.kind is not str and not spec.is_list
    if is_number and spec.default is not None:
        return (w.IntText if spec.kind is int else w.FloatText)(layout={"width": "190px"}, **style)
    return w.Text(
        continuous_update=False, placeholder=_PLACEHOLDERS.get(name, "automatic"), layout={"width": "260px"}, **style
    )


def create_view_control(name: str, spec: OptionSpec) -> Any:
    """For a choice that changes only what is shown."""
    if not spec.choices:
        return create_control(name, spec)
    return w.ToggleButtons(
        options=spec.choices, tooltips=[spec.help] * len(spec.choices), style={"button_width": "auto"}
    )


def read_control(control: Any, spec: OptionSpec) -> Any:
    return spec.parse_text(control.value) if isinstance(control, w.Text) else control.value


def write_control(control: Any, spec: OptionSpec, value: Any) -> None:
    values = value if isinstance(value, tuple) else () if value is None else (value,)
    if isinstance(control, w.Text):
        control.value = ("; " if spec.is_path else " ").join(map(str, values))
    elif isinstance(control, w.SelectMultiple):
        control.options = list(dict.fromkeys([*control.options, *values]))
        control.value = values
    else:
        control.value = values[0] if values else None


def create_button(label: str, help: str, action: Callable[[], object], primary: bool = False) -> w.Button:
    button = w.Button(
        description=label, tooltip=help, button_style="primary" if primary else "", layout={"width": "auto"}
    )
    button.on_click(lambda _: action())
    return button


def create_hint(text: str) -> w.HTML:
    return w.HTML(render_block(f'<p class="hint">{text}</p>'))


def create_row(*children: Any) -> w.Box:
    return w.Box(children, layout={"flex_flow": "row wrap", "align_items": "center", "grid_gap": "2px 12px"})
