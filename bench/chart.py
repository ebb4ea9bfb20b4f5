"""A bar chart of ratios, as SVG that reads on a light or a dark page."""

import math
from html import escape

LABEL_WIDTH, PANEL_WIDTH, ROW_HEIGHT, TOP = 190, 230, 19, 46


def bars(left: float, title: str, ratios: list[float]) -> list[str]:
    """On a logarithmic scale, from the line at which the two sides are equal."""
    lowest, highest = min(0.5, *ratios), max(2, *ratios)
    place = lambda ratio: left + (PANEL_WIDTH - 60) * math.log(ratio / lowest) / math.log(highest / lowest)
    shapes = [f'<text x="{place(1):.0f}" y="{TOP - 10}" font-weight="bold">{escape(title)}</text>']
    for row, ratio in enumerate(ratios):
        top, (start, end) = TOP + row * ROW_HEIGHT, sorted((place(1), place(ratio)))
        colour = "#2a9d74" if ratio >= 0.97 else "#d1603d"
        shapes.append(f'<rect x="{start:.0f}" y="{top}" width="{end - start + 1:.0f}" height="13" fill="{colour}"/>')
        shapes.append(f'<text x="{end + 5:.0f}" y="{top + 11}">{ratio:.{2 if ratio < 10 else 0}f}</text>')
    return shapes


def chart(title: str, names: list[str], panels: dict[str, list[float]]) -> str:
    width, height = LABEL_WIDTH + PANEL_WIDTH * len(panels), TOP + ROW_HEIGHT * len(names)
    shapes = [f'<text y="14" font-size="14" font-weight="bold">{escape(title)}</text>']
    shapes += [f'<text y="{TOP + row * ROW_HEIGHT + 11}">{escape(name)}</text>' for row, name in enumerate(names)]
    for column, (heading, ratios) in enumerate(panels.items()):
        shapes += bars(LABEL_WIDTH + column * PANEL_WIDTH, heading, ratios)
    style = 'font-family="sans-serif" font-size="12" fill="#7d8590"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {style}>'
    return "\n".join([opening, *shapes, "</svg>\n"])
