"""Results as short tables in Jupyter."""

from collections.abc import Iterable, Sequence
from html import escape

MOST_ROWS = 30


def _row(tag: str, cells: Iterable[object]) -> str:
    shown = (f'<{tag} style="text-align:left">{escape(str(cell))}</{tag}>' for cell in cells)
    return f"<tr>{''.join(shown)}</tr>"


def notebook_table(
    title: str,
    header: Sequence[object],
    rows: Iterable[Iterable[object]],
    notes: Iterable[str] = (),
    *,
    synthetic: bool = False,
) -> str:
    """What a `_repr_html_` returns: a title, the first rows and the notes, all escaped."""
    rows = list(rows)
    lines = [f"… and {len(rows) - MOST_ROWS:,} more rows."] if len(rows) > MOST_ROWS else []
    lines += ["Synthetic: these results say nothing about real patients."] * synthetic
    body = "".join(_row("td", row) for row in rows[:MOST_ROWS])
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(title)}</b></p>'
        f"<table><thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>"
        + "".join(f"<p><small>{escape(line)}</small></p>" for line in [*lines, *notes])
        + "</div>"
    )
