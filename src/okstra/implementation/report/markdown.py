"""The receipt's part of a Markdown report."""

from okstra.implementation.report.checks import Check
from okstra.implementation.report.hashes import short_commit, short_digest
from okstra.implementation.report.outline import Card, Chapter, Remark
from okstra.implementation.report.view import ReceiptView
from okstra.render.entries_markdown import EntryBlocks
from okstra.render.graph.mermaid import flowchart
from okstra.render.i18n import Words
from okstra.render.links import Links
from okstra.render.markdown_text import Blocks, bullet, bullets, code, fenced, link, prose, text


class ReceiptBlocks:
    def __init__(self, view: ReceiptView, words: Words, links: Links) -> None:
        self._view, self._words, self._links = view, words, links
        self._show = EntryBlocks(words, links)

    def outcome(self) -> Blocks:
        yield f"## {self._view.headline()}"

    def particulars(self) -> Blocks:
        view, words = self._view, self._words
        yield bullets(self._show.fields(view.fields()))
        for name, items in view.concerns().items():
            yield from (f"### {words(f'receipt.{name}')}", bullets(map(prose, items)))
        yield from (f"## {words('part.next')}", text(view.advice.text), fenced(view.advice.command))

    def body(self) -> Blocks:
        for chapter in self._view.chapters:
            yield f"## {self._words(f'receipt.{chapter.name}')}"
            yield from self._chapter(chapter)

    def _chapter(self, chapter: Chapter) -> Blocks:
        yield text(chapter.note)
        if chapter.graph:
            yield flowchart(chapter.graph, self._words, self._view.statuses)
        yield prose(chapter.body)
        for label, content in chapter.to_copy.items():
            yield from (f"**{label}**", fenced(content))
        yield bullets(
            [
                *self._show.fields(chapter.fields),
                *map(prose, chapter.items),
                *map(self._check, chapter.checks),
            ]
        )
        if chapter.table:
            yield self._show.table(chapter.table)
        for card in chapter.cards:
            yield from self._card(card)

    def _card(self, card: Card) -> Blocks:
        yield f"### {self._show.title(card.heading)}"
        yield prose(card.heading.body)
        yield bullets(
            [
                *self._show.fields(card.heading.fields),
                *map(self._check, card.checks),
                *map(self._review, card.reviews),
            ]
        )

    def _check(self, check: Check) -> str:
        evidence, words = check.evidence, self._words
        facts = [
            f"{check.mark} {code(evidence.command)}",
            check.result,
            text(check.change),
            text(evidence.message or ""),
            f"{words('receipt-field.commit')} {code(short_commit(evidence.commit))}",
            f"{words('receipt-field.digest')} {code(short_digest(evidence.output_digest))}",
            link(words("link.log"), self._links.file(evidence.log_path)),
        ]
        return " · ".join(filter(None, facts))

    def _review(self, review: Remark) -> str:
        findings = map(self._show.entry, review.findings)
        return "\n".join([self._show.title(review.heading), *map(bullet, findings)])
