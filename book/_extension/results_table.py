"""The table of results, written at build time from the checks and the chapters themselves."""

import re
from collections.abc import Iterator
from pathlib import Path

import nbformat
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from robust_bps_lib.explore.controls import as_text
from robust_bps_lib.theorems.registry import RESULTS


def is_explorer(cell: nbformat.NotebookNode) -> bool:
    return cell.cell_type == "code" and "Explorer(" in cell.source


def anchor_explorers(app: Sphinx, doctree: nodes.document) -> None:
    """Give a page's explorers the anchors explorer-1, explorer-2 and so on."""
    found = [raw for raw in doctree.findall(nodes.raw) if "data-frames=" in raw.astext()]
    for number, raw in enumerate(found, start=1):
        output = raw.parent
        while "cell_output" not in output["classes"]:  # the wrappers in between are discarded
            output = output.parent
        output["ids"].append(f"explorer-{number}")


def statements(book: Path) -> Iterator[tuple[str, Path, int]]:
    """Each boxed result's label, its chapter, and the number of the explorer nearest to it."""
    for chapter in book.glob("*/*.ipynb"):
        cells = nbformat.read(chapter, 4).cells
        explorers = [position for position, cell in enumerate(cells) if is_explorer(cell)]
        for position, cell in enumerate(cells):
            for label in re.findall(r"^:label: ((?:audit|drvg)-\d-\d)$", cell.source, re.M):
                distances = [abs(explorer - position) for explorer in explorers]
                yield label, chapter.relative_to(book), 1 + distances.index(min(distances))


class ResultsTable(SphinxDirective):
    """`{results-table} audit` runs that paper's checks. A failing check fails the build."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        self.env.note_reread()
        places = {label: rest for label, *rest in statements(Path(self.env.srcdir, "book"))}
        rows = ["| Result | Check | Explorer |", "| --- | --- | --- |"]
        for name in sorted(name for name in RESULTS if name.startswith(self.arguments[0])):
            result, label = RESULTS[name], name.replace(".", "-")
            check = result.check(*result.example())
            if not check.holds:
                raise self.error(f"{name} does not hold:\n{check}")
            chapter, explorer = places[label]
            page, claim = f"../{chapter.with_suffix('.html').as_posix()}", check.headline
            function = f"{{py:func}}`~robust_bps_lib.theorems.{result.check.__name__}`"
            sides = f"{as_text(claim.left)} {claim.relation} {as_text(claim.right)}"
            if claim.relation == "=" and as_text(claim.left) != as_text(claim.right):
                sides += f" ± {claim.tolerance:.2g}"
            rows.append(
                f'| <a href="{page}#{label}">{name}</a>, {result.kind}<br>**{result.title}** '
                f"| {function}<br>{_literal(claim.statement)}<br>{sides} ✓ "
                f'| <a href="{page}#explorer-{explorer}">Try it</a> in '
                f"[](../{chapter.as_posix()}) |"
            )
        return self.parse_text_to_nodes("\n".join(rows))


def _literal(text: str) -> str:
    return re.sub(r"([|*_<\\])", r"\\\1", text)


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("results-table", ResultsTable)
    app.connect("doctree-read", anchor_explorers)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
