"""The sentences that say how far an answer can be trusted, and the words for one statement."""

from okstra.contracts.report import Answer, Report, Statement
from okstra.render.i18n import Words


def conclude(report: Report) -> str:
    return assessment(report, Words(report.meta.report_language))


def assessment(report: Report, words: Words) -> str:
    """Say how far the answer can be trusted, or why there is none."""
    if (answer := report.answer) is None:
        has_heard = any(member.answered for member in report.roster)
        return words("ask-conclusion.none" if has_heard else "ask-conclusion.silence")
    sentences = [] if answer.source else [words("ask-conclusion.from-claims")]
    if not answer.is_verified:
        sentences.append(words("ask-conclusion.unverified"))
    elif answer.source:
        count, total = len(answer.source.supporters), len(report.roster)
        sentences.append(words("ask-conclusion.confirmed", count=count, total=total))
    if not answer.is_cited:
        sentences.append(words("ask-conclusion.uncited"))
    return " ".join(sentences)


def answer_marks(answer: Answer, words: Words) -> list[str]:
    standing = words("statement.confirmed" if answer.is_verified else "statement.unverified")
    return [standing] if answer.is_cited else [standing, words("ask.uncited")]


def marks(said: Statement, words: Words) -> list[str]:
    is_uncited = not (said.is_cited or said.citations)
    return [words(f"statement.{said.standing}"), *([words("ask.uncited")] if is_uncited else [])]


def sides(said: Statement, words: Words) -> list[str]:
    """Say who made a statement, and who voted for and against it."""
    backers = [worker for worker in said.supporters if worker not in said.made_by]
    by_side = {"ask.by": said.made_by, "ask.backed": backers, "ask.opposed": said.opponents}
    return [words(key, workers=", ".join(names)) for key, names in by_side.items() if names]
