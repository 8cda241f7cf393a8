"""Notebook reprs."""

from html import escape


def html_table(title: str, lines: list[list[str]]) -> str:
    """Lay out text so that neither HTML nor TeX in it is interpreted."""

    def cell(text: str) -> str:
        return f'<td style="text-align:left">{escape(text).replace("$", "<span>$</span>")}</td>'

    body = "".join(f"<tr>{''.join(map(cell, line))}</tr>" for line in lines)
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><strong>{escape(title)}</strong>'
        f"<table>{body}</table></div>"
    )
