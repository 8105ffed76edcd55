"""Finds passages: with BM25 over a corpus, or by asking a retrieval server."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import bm25s
import httpx
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from magnon_verl.core import InfrastructureError, InputError, TaskError
from magnon_verl.core.files import read_records, read_text
from magnon_verl.envs.search.settings import SearchSettings

logging.getLogger("bm25s").setLevel(logging.WARNING)

_PASSAGE_WORDS = 100
_PASSAGE_CHARS = 1000
_QUERY_CHARS = 500
_TEXT_FILES = (".txt", ".md", ".rst")
_TIMEOUT_S = 30


class Retriever(Protocol):
    """A source of passages."""

    def find(self, query: str, count: int) -> Sequence[str]:
        """The best passages, best first."""


class _Document(BaseModel, coerce_numbers_to_str=True):
    title: str | None = None
    text: str | None = Field(validation_alias=AliasChoices("text", "contents", "content"))


class _Hit(BaseModel):
    document: _Document | str


class _Results(BaseModel):
    result: tuple[list[_Hit | _Document | str]]


class Index:
    """BM25 over passages, in memory."""

    def __init__(self, passages: Iterable[str]) -> None:
        self._passages = list(passages)
        tokens = _tokens(self._passages)
        if not any(tokens):
            raise InputError("The corpus holds no words to search.")
        self._bm25 = bm25s.BM25()
        self._bm25.index(tokens, show_progress=False)

    def find(self, query: str, count: int) -> Sequence[str]:
        words = [word for word in _tokens([query])[0] if word and word in self._bm25.vocab_dict]
        if not words:
            return []
        scores = self._bm25.get_scores(words)
        found = scores.nonzero()[0]
        # A stable sort, so that ties fall the same way when an episode is replayed.
        best = found[(-scores[found]).argsort(kind="stable")[:count]]
        return [self._passages[number] for number in best]


class Server:
    """A server with Search-R1's interface: `{"queries", "topk"}` in, `{"result"}` out."""

    def __init__(self, url: str) -> None:
        self._url, self._client = url, httpx.Client(timeout=_TIMEOUT_S)
        self._ask("test", 1)

    def find(self, query: str, count: int) -> Sequence[str]:
        try:
            return self._ask(query, count)
        except InfrastructureError:
            # If a plain query works, this one is at fault, and must not void the episode.
            self._ask("test", 1)
        try:
            return self._ask(query, count)
        except InfrastructureError:
            return []

    def _ask(self, query: str, count: int) -> list[str]:
        request = {"queries": [query], "topk": count, "return_scores": True}
        try:
            response = self._client.post(self._url, json=request)
            if response.is_success:
                (hits,) = _Results.model_validate_json(response.content).result
                found = (hit.document if isinstance(hit, _Hit) else hit for hit in hits[:count])
                return [one if isinstance(one, str) else _titled(one) for one in found]
            problem = f"status {response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            problem = f"{type(error).__name__}: {error}"
        except ValidationError:
            problem = 'an answer that is not {"result": [[documents]]}'
        raise InfrastructureError(f"The retrieval server failed with {problem}.", "retriever")


def retriever_for(documents: Sequence[str], settings: SearchSettings) -> Retriever:
    """The task's own documents, or else the server or corpus of the settings."""
    if documents:
        return Index(passage for text in documents for passage in _passages("", text))
    if settings.retriever_url:
        return _server(settings.retriever_url)
    if settings.corpus:
        return _corpus(settings.corpus)
    raise TaskError("There is nothing to search. Set `corpus` or `retriever_url`.")


def lookup(retriever: Retriever, query: str, count: int) -> str:
    """The results as the model sees them."""
    query = query.strip()[:_QUERY_CHARS].encode(errors="replace").decode()
    passages = retriever.find(query, count) if query else []
    lines = (f"[{n}] {passage[:_PASSAGE_CHARS]}" for n, passage in enumerate(passages, 1))
    return "\n".join(lines) or "Nothing was found."


def read_corpus(path: Path) -> Iterator[str]:
    """The passages of a table with a `text` or `contents` column, a text file, or a folder."""
    if path.is_dir():
        for file in sorted(path.rglob("*")):
            if file.suffix.lower() in _TEXT_FILES and file.is_file():
                yield from read_corpus(file)
    elif path.suffix.lower() in _TEXT_FILES:
        yield from _passages(path.stem, read_text(path))
    else:
        for record in read_records(path):
            document = record.parse(
                _Document, record.named(("title", "text", "contents", "content"))
            )
            yield from _passages(document.title or "", document.text or "")


@lru_cache(maxsize=2)
def _corpus(path: str) -> Index:
    return Index(read_corpus(Path(path).expanduser()))


_server = lru_cache(maxsize=4)(Server)


def _passages(title: str, text: str) -> Iterator[str]:
    words = text.split()
    for start in range(0, len(words), _PASSAGE_WORDS):
        yield (f"{title}: " if title else "") + " ".join(words[start : start + _PASSAGE_WORDS])


def _titled(document: _Document) -> str:
    return ": ".join(filter(None, (document.title, document.text)))


def _tokens(texts: list[str]) -> list[list[str]]:
    found = bm25s.tokenize(texts, token_pattern=r"\w+", return_ids=False, show_progress=False)
    return list(found)
