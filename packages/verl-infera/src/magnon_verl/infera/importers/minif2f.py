"""Tables of statements: miniF2F, ProofNet and Lean Workbook."""

from collections.abc import Callable, Iterator
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from magnon_verl.core import Importer, InputError, Settings, TaskRow
from magnon_verl.core.files import Record, read_records
from magnon_verl.infera.answers import fenced
from magnon_verl.infera.prompts import prompt_for
from magnon_verl.infera.source import open_statement, proof_start, tokens
from magnon_verl.infera.task import REWARD, LeanTask

_COLUMNS = {
    "name": ("name", "id", "problem_id"),
    "formal_statement": ("formal_statement", "lean4_formalization"),
    "header": ("header", "lean4_src_header", "src_header"),
    "informal": ("informal_prefix", "informal_stmt", "nl_statement", "natural_language_statement"),
    "proof": ("formal_proof", "proof"),
    "split": ("split",),
}


class _Row(BaseModel, coerce_numbers_to_str=True, defer_build=True):
    name: str | None = Field(None, validation_alias=AliasChoices(*_COLUMNS["name"]))
    statement: str = Field(validation_alias=AliasChoices(*_COLUMNS["formal_statement"]))
    header: str | None = Field(None, validation_alias=AliasChoices(*_COLUMNS["header"]))
    informal: str | None = Field(None, validation_alias=AliasChoices(*_COLUMNS["informal"]))
    proof: str | list[str] | None = Field(None, validation_alias=AliasChoices(*_COLUMNS["proof"]))
    split: str | None = None


class TableOptions(Settings):
    """Options of the importer `minif2f`."""

    split: str | None = None
    """Keep only the rows of this split."""
    header: str = "import Mathlib\n\nopen BigOperators Real Nat Topology\n"
    """For rows that have none, as in Lean Workbook."""


class MiniF2F(Importer[TableOptions]):
    """miniF2F, ProofNet or Lean Workbook: a table with a Lean 4 statement in each row."""

    options_type = TableOptions

    def rows(
        self, path: Path, options: TableOptions, note: Callable[[str], None]
    ) -> Iterator[TaskRow]:
        seen: dict[str, list[LeanTask]] = {}
        splits: set[str] = set()
        headless = repeats = 0
        for record in read_records(path):
            row = _parse(record)
            splits.add(row.split or "")
            if options.split and row.split != options.split:
                continue
            if not next(tokens(row.statement), None):
                note(f"{record.where}: left out, since its statement is empty or commented out.")
                continue
            header = options.header if row.header is None else row.header
            statement, own_proof = _split_proof(row.statement)
            if [token.text for token in tokens(own_proof)][1:2] == ["begin"]:
                note(f"{record.where}: left out, since it is in Lean 3.")
                continue
            task = LeanTask(header=header, formal_statement=open_statement(_named(statement)))
            name = (row.name or "").strip() or _declared_name(statement, record.where)
            namesakes = seen.setdefault(name, [])
            if task in namesakes:
                repeats += 1
                continue
            namesakes.append(task)
            headless += row.header is None
            if len(namesakes) > 1:
                note(f"{record.where}: {name} is taken, so this one is {name}#{len(namesakes)}.")
                name = f"{name}#{len(namesakes)}"
            informal = (row.informal or "").strip().removeprefix("/--").removesuffix("-/")
            yield TaskRow(
                id=name,
                reward=REWARD,
                prompt=prompt_for(task, informal),
                task=task.model_dump(mode="json", include={"header", "formal_statement"}),
                solution=_solution(row.proof) or _solution(own_proof),
                tags={"source": "minif2f", "origin": name.partition("#")[0]},
            )
        if options.split and splits and options.split not in splits:
            known = ", ".join(sorted(splits - {""})) or "none"
            raise InputError(f"{path} has no split {options.split!r}. It has: {known}.")
        if headless:
            note(
                f"{headless} rows have no header, and got {options.header!r}; set it with header=."
            )
        if repeats:
            note(f"{repeats} rows repeat an earlier theorem, and were left out.")


def _parse(record: Record) -> _Row:
    fields = record.named(name for names in _COLUMNS.values() for name in names)
    return record.parse(_Row, {key: value for key, value in fields.items() if value is not None})


def _split_proof(statement: str) -> tuple[str, str]:
    """The statement, and from its `:=` on whatever proof it holds besides a bare `sorry`."""
    found = list(tokens(statement))
    starts = [token.start for token in found if token.text in ("theorem", "lemma", "example")]
    words = [token.text for token in found if token.text not in ("by", "sorry")]
    if not starts or words[-1] == ":=":
        return statement, ""
    offset = proof_start(statement[starts[-1] :])
    if offset is None or not statement.startswith(":=", cut := starts[-1] + offset):
        return statement, ""
    return statement[:cut], statement[cut:]


def _named(statement: str) -> str:
    """A task's theorem needs a name, so a closing `example` gets one."""
    declaring = [t for t in tokens(statement) if t.text in ("theorem", "lemma", "def", "example")]
    if not declaring or (last := declaring[-1]).text != "example":
        return statement
    return f"{statement[: last.start]}theorem target{statement[last.end :]}"


def _declared_name(statement: str, where: str) -> str:
    words = [token.text for token in tokens(statement)]
    for keyword in ("theorem", "lemma"):
        if keyword in words[:-1]:
            return words[words.index(keyword) + 1]
    raise InputError(f"{where}: the row has no `name` or `id`, and its statement names no theorem.")


def _solution(proofs: str | list[str] | None) -> str | None:
    proof = next(iter(proofs), "") if isinstance(proofs, list) else proofs or ""
    words = {token.text for token in tokens(proof)}
    return fenced(proof) if words and "sorry" not in words else None
