"""Where searches go."""

from typing import Self

from pydantic import Field, model_validator

from magnon_verl.core import EnvSettings


class SearchSettings(EnvSettings):
    """The source for tasks that bring no documents of their own."""

    corpus: str | None = None
    """A table with a `text` or `contents` column, a text file, or a folder of text files."""
    retriever_url: str | None = Field(default=None, pattern="^https?://")
    """A retrieval server to search, with Search-R1's protocol."""
    top_k: int = Field(default=3, ge=1, le=50)
    """How many results a search gives."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.corpus and self.retriever_url:
            raise ValueError("give `corpus` or `retriever_url`, not both")
        return self
