"""Entries, their fields and tables, as Markdown."""

from okstra.render.entries import Code, Entry, Fields, File, Table, Value
from okstra.render.i18n import Words
from okstra.render.links import Links
from okstra.render.markdown_text import bullet, code, fenced, link, prose, said, table, text


class EntryBlocks:
    def __init__(self, words: Words, links: Links) -> None:
        self._words, self._links = words, links

    def entry(self, entry: Entry) -> str:
        return self.nested(self.title(entry), entry.body, entry.fields)

    def title(self, entry: Entry) -> str:
        tags = [*entry.tags.values()]
        if entry.doubt:
            tags.append(f"⚠ {self._words(f'item-class.{entry.doubt}')}")
        names = [f"**{text(entry.id)}**"] if entry.id else []
        line = " ".join([*names, text(entry.title), *tickets(entry)])
        return " · ".join([line, *(f"**{tag}**" for tag in tags)])

    def nested(self, line: str, body: str, fields: Fields) -> str:
        head = f"{line}\n\n{paragraphs}" if (paragraphs := prose(body)) else line
        return "\n".join([head, *map(bullet, self.fields(fields))])

    def fields(self, fields: Fields) -> list[str]:
        return [self._field(label, value) for label, value in fields]

    def table(self, grid: Table) -> str:
        return table(grid.head, (map(_cell, row) for row in grid.rows))

    def _field(self, label: str, value: Value | File) -> str:
        if isinstance(value, str):
            return said(label, value)
        if isinstance(value, File):
            return f"{label}: {link(code(value.path), self._links.file(value.path))}"
        # A code span would change the white space of a command.
        if all(line == " ".join(line.split()) for line in value.lines):
            return f"{label}: {', '.join(map(code, value.lines))}"
        return "\n\n".join([label, *map(fenced, value.lines)])


def tickets(entry: Entry) -> list[str]:
    return [f"[TICKETID: {text(ticket)}]" for ticket in entry.tickets]


def _cell(value: Value) -> str:
    if isinstance(value, Code):
        return ", ".join(text(line) if "|" in line else code(line) for line in value.lines)
    return text(value)
