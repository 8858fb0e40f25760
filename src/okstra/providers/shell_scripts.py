"""Putting a text into a user's shell script as one word, which no shell ever parses.

The script gets a reference to a variable. How that is written depends on the quotes around it, and
on whether the script hands it to an inner shell, so this reads as much of the syntax as shows both.
"""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from itertools import count, takewhile

from okstra.util.errors import BadInput

_SHELL = re.compile(r"(?:.*/)?(?:a|ba|da|k|mk|z)?sh|\$\{?(?:SHELL|BASH)\b.*")
_BEFORE_A_COMMAND = frozenset(("!", "{", "do", "elif", "else", "if", "then", "until", "while"))
_BEFORE_A_BUILTIN = re.compile(r"\w+=.*|builtin|command|time", re.DOTALL)
_TRIMMING = re.compile(r"\w+[#%]")
"""The start of `${name#pattern}`, where quotes count even within other quotes."""
_MARK = re.compile(r"\0\w+ \d+\0")
"""A placeholder, as its variable's name and a number of its own. No command can hold a NUL."""
_TOKEN = re.compile(rf"\\?{_MARK.pattern}|\\.|\$[({{'$]|\w+|.", re.DOTALL)
_BLANK = re.compile(r"(?:[ \t]|\\\n)*(?:#.*)?")
_REDIRECTION = re.compile(r"\d*(?:<<[<-]?|[<>][>&|]?)[ \t]*")
_IN_BACKTICKS = re.compile(r"((?:\\.|[^`])*+)`?", re.DOTALL)
_ENDS_OF_A_WORD = frozenset(" \t\n;&|()<>")
_MAX_REFERENCE_CHARACTERS = 4_096
"""Each inner shell doubles the escapes, so a long chain of them must be cut short."""
_TOO_DEEP = "the command is nested too deeply; move it to a script file"


class _Quoting(Enum):
    NONE = auto()
    SINGLE = auto()
    DOLLAR_SINGLE = auto()
    DOUBLE = auto()
    DOCUMENT = auto()
    QUOTED_DOCUMENT = auto()


_ESCAPABLE = {_Quoting.DOUBLE: '$`"\\\n', _Quoting.DOCUMENT: "$`\\\n"}
_OPENED_BY = {"'": _Quoting.SINGLE, "$'": _Quoting.DOLLAR_SINGLE, '"': _Quoting.DOUBLE}


@dataclass(slots=True)
class _Word:
    """A word or a here-document as a program gets it, and how each mark in it was quoted."""

    text: str = ""
    marks: dict[str, _Quoting] = field(default_factory=dict)
    is_quoted: bool = False


@dataclass(slots=True)
class _Document:
    """A here-document whose text starts on the next line."""

    end: _Word
    command: list[_Word]
    is_indented: bool


def fill_script(script: str, placeholder: re.Pattern[str], variables: Mapping[str, str]) -> str:
    """Replace each placeholder that `variables` names by a reference. Raises `BadInput`."""
    numbers = count()

    def mark(found: re.Match[str]) -> str:
        return f"\0{variables[found[0]]} {next(numbers)}\0" if found[0] in variables else found[0]

    marked = placeholder.sub(mark, script)
    try:
        references = _references_in(marked)
    except RecursionError:
        raise BadInput(_TOO_DEEP) from None
    return _MARK.sub(lambda found: references[found[0]], marked)


def reference_to(variable: str) -> str:
    """Return what expands to one word both inside and outside "...", since $0 is always set.

    The `?` stops a shell that lacks the variable, as under sudo or in a container, where
    `rm -r out/{item}` would otherwise run with no item.
    """
    return f'${{0+"${{{variable}?}}"}}'


def position_of_script(words: Sequence[str]) -> int:
    """Return where the script is in a list such as `["bash", "-c", script]`, or else -1."""
    scripts = (at for letters, at in _shells_in(words) if "c" in letters and at < len(words))
    return next(scripts, -1)


def _shells_in(words: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Yield the options and the first operand of each shell that the words name."""
    operand = 0
    for at, word in enumerate(words):
        if at >= operand and _SHELL.fullmatch(word):
            letters, operand = _options_of_shell(words, at + 1)
            yield letters, operand


def _options_of_shell(words: Sequence[str], at: int) -> tuple[str, int]:
    """Return the letters of the options that start at `at`, and where the first operand is."""
    letters = ""
    while at < len(words) and (word := words[at]).startswith(("-", "+")):
        at += 1
        if word in ("-", "--"):
            break
        if word.startswith("--"):
            at += word in ("--rcfile", "--init-file")
        else:
            letters += word
            at += word.lower().count("o")  # As in `-euo pipefail`, each takes a value.
    return letters, at


def _reads_script_from_stdin(words: Sequence[str]) -> bool:
    return any("s" in letters or operand >= len(words) for letters, operand in _shells_in(words))


def _references_in(script: str) -> dict[str, str]:
    """Return what to write in place of each mark."""
    if not (marks := _MARK.findall(script)):
        return {}
    reader = _Reader(script)
    reader.commands(until=None)
    if any(len(text) > _MAX_REFERENCE_CHARACTERS for text in reader.found.values()):
        raise BadInput(_TOO_DEEP)
    # The rest are in comments, where anything on one line will do.
    return {mark: _reference(mark, _Quoting.NONE) for mark in marks} | reader.found


def _reference(mark: str, quoting: _Quoting) -> str:
    """Return what this shell expands to the variable's value."""
    variable = mark[1:].split()[0]
    if quoting is _Quoting.QUOTED_DOCUMENT:
        raise BadInput(
            "nothing can be filled into a here-document whose end is quoted; "
            f"have the program read the variable {variable}"
        )
    word = reference_to(variable)
    return {_Quoting.SINGLE: f"'{word}'", _Quoting.DOLLAR_SINGLE: f"'{word}$'"}.get(quoting, word)


def _literal(text: str, quoting: _Quoting) -> str:
    """Return what this shell passes on as `text`."""
    match quoting:
        case _Quoting.NONE:
            return shlex.quote(text)
        case _Quoting.SINGLE:
            return text.replace("'", r"'\''")
        case _Quoting.DOLLAR_SINGLE:
            return re.sub(r"['\\]", r"\\\g<0>", text)
        case _Quoting.DOUBLE:
            return re.sub(r'[$`"\\]', r"\\\g<0>", text)
        case _Quoting.DOCUMENT:
            return re.sub(r"[$`\\]", r"\\\g<0>", text)
        case _Quoting.QUOTED_DOCUMENT:
            return text


class _Reader:
    """One pass over a script. It accepts any text, and leaves syntax errors to the shell."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._documents: list[_Document] = []
        self._before: dict[str, str] = {}
        """For a mark that follows a backslash, what uses that backslash up."""
        self.found: dict[str, str] = {}

    def commands(self, *, until: str | None) -> None:
        words: list[_Word] = []
        open_cases = 0
        while self._take(_BLANK) and self._at < len(self._text):
            if redirection := self._take(_REDIRECTION):
                self._redirect(redirection[0], words)
            elif (sign := self._text[self._at]) not in _ENDS_OF_A_WORD:
                word = self._word(_Quoting.NONE)
                if not words and not word.is_quoted:
                    open_cases += {"case": 1, "esac": -1}.get(word.text, 0)
                if words or word.text not in _BEFORE_A_COMMAND:
                    words.append(word)
            else:
                self._at += 1
                self._fill_command(words)
                words = []
                if sign == until and open_cases <= 0:  # In a `case`, it ends a pattern.
                    return
                if sign == "(":
                    self.commands(until=")")
                elif sign == "\n":
                    self._read_documents()
        self._fill_command(words)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _redirect(self, operator: str, command: list[_Word]) -> None:
        target = self._word(_Quoting.NONE)
        if operator.count("<") == 2:
            self._documents.append(_Document(target, command, "-" in operator))
        else:
            self._fill([target], is_script=False)

    def _word(self, outside: _Quoting) -> _Word:
        word = _Word()
        self._extend(word, outside, ends=_ENDS_OF_A_WORD if outside is _Quoting.NONE else ())
        return word

    def _extend(self, word: _Word, quoting: _Quoting, *, ends: Collection[str]) -> None:
        """Add to the word what comes before the next of `ends`."""
        expands = quoting not in (_Quoting.SINGLE, _Quoting.DOLLAR_SINGLE)
        while found := self._take(_TOKEN):
            token = found[0]
            if token in ends:
                self._at = found.start()
                return
            if _MARK.fullmatch(token):
                word.text += token
                word.marks[token] = quoting
            elif (quoting is _Quoting.NONE and token in _OPENED_BY) or (
                token == '"' and "}" in ends
            ):
                word.is_quoted = True
                self._extend(word, _OPENED_BY[token], ends=[token[-1]])
                self._take(_TOKEN)
            elif token[0] == "\\" and token[1:] and quoting is not _Quoting.SINGLE:
                word.text += self._unescaped(token[1:], quoting, found.start() + 1)
                word.is_quoted = True
            elif token in ("$(", "`") and expands:
                self._substitution(token)
                word.text += "_"
            elif token == "${" and expands:
                word.text += token
                is_pattern = _TRIMMING.match(self._text, self._at)
                self._extend(word, _Quoting.NONE if is_pattern else quoting, ends=["}"])
                word.text += "}" if self._take(_TOKEN) else ""
            elif token[0] in "$\\" and token != "$$":  # The rest may mean something by itself.
                word.text += token[0]
                self._at = found.start() + 1
            else:
                word.text += token

    def _unescaped(self, text: str, quoting: _Quoting, start: int) -> str:
        if _MARK.fullmatch(text):
            self._at = start
            self._before[text] = "\n" if quoting is _Quoting.NONE else "\\"
            return ""
        if quoting in _ESCAPABLE and text not in _ESCAPABLE[quoting]:
            return f"\\{text}"
        return text.strip("\n")

    def _substitution(self, opening: str) -> None:
        if opening == "$(":
            self.commands(until=")")
        elif found := self._take(_IN_BACKTICKS):
            inner = _references_in(re.sub(r"\\([$`\\])", r"\1", found[1]))
            self.found |= {mark: _literal(text, _Quoting.DOCUMENT) for mark, text in inner.items()}

    def _read_documents(self) -> None:
        documents, self._documents = self._documents, []
        for document in documents:
            last = self._end_of(document)
            if not last and not document.end.is_quoted:
                continue  # It was a shift, as in $((1 << 2)).
            text = self._text[self._at : last.start() if last else None]
            self._at = last.end() if last else len(self._text)
            if document.end.is_quoted:
                body = _Word(text, dict.fromkeys(_MARK.findall(text), _Quoting.QUOTED_DOCUMENT))
            else:
                reader = _Reader(text)
                reader.found, reader._before = self.found, self._before
                body = reader._word(_Quoting.DOCUMENT)
            is_script = _reads_script_from_stdin([word.text for word in document.command])
            self._fill([body], is_script=is_script)

    def _end_of(self, document: _Document) -> re.Match[str] | None:
        if document.end.text not in self._lines:
            return None
        not_continued = "" if document.end.is_quoted else r"(?<![^\\]\\\n)"
        start = not_continued + r"\t*" * document.is_indented
        end = re.compile(rf"^{start}{re.escape(document.end.text)}$\n?", re.MULTILINE)
        return end.search(self._text, self._at)

    @cached_property
    def _lines(self) -> set[str]:
        """They spare a search to the end of the script for each `<<` that is only a shift."""
        return {line.lstrip("\t") for line in self._text.split("\n")}

    def _fill_command(self, words: list[_Word]) -> None:
        texts = [word.text for word in words]
        start = len(list(takewhile(_BEFORE_A_BUILTIN.fullmatch, texts)))
        match texts[start:]:
            case ["eval", *_]:
                self._fill(words[:start], is_script=False)
                self._fill(words[start + 1 :], is_script=True)
                return
            case ["trap", first, *_]:
                script_at = start + 1 + (first == "--")
            case _:
                script_at = position_of_script(texts)
        for position, word in enumerate(words):
            self._fill([word], is_script=position == script_at)

    def _fill(self, words: list[_Word], *, is_script: bool) -> None:
        """Decide on the marks in `words`. Those in a script are for the inner shell to expand."""
        text = " ".join(word.text for word in words)
        marks = {mark: quoting for word in words for mark, quoting in word.marks.items()}
        # `sh -c {item}` says in so many words that the item is the script.
        is_inner = is_script and marks != {text: _Quoting.NONE}
        inner = _references_in(text) if is_inner else {}
        for mark, quoting in marks.items():
            written = _literal(inner[mark], quoting) if inner else _reference(mark, quoting)
            self.found[mark] = self._before.get(mark, "") + written
