"""Every definition in a checkout, and which of them a module needs."""

from collections import defaultdict
from pathlib import Path

from magnon_verl.volterra.mining.checkout import Checkout
from magnon_verl.volterra.mining.definitions import Definition, split
from magnon_verl.volterra.mining.preprocess import Preprocessor, nearest
from magnon_verl.volterra.mining.syntax import Unusable
from magnon_verl.volterra.verilog.tokens import lex


class Repository:
    """Reads every file once. A file that cannot be read is kept in `unreadable`."""

    def __init__(self, checkout: Checkout) -> None:
        self.checkout = checkout
        self.modules: list[Definition] = []
        """Those to make tasks of, in the order of their files."""
        self.copies: list[tuple[Definition, Definition]] = []
        """Each module that repeats an earlier one token for token, with that one."""
        self.unreadable: dict[Path, Unusable] = {}
        self._by_name: dict[str, list[Definition]] = defaultdict(list)
        preprocessor, sources = Preprocessor(checkout), set(checkout.sources)
        for file in dict.fromkeys([*checkout.sources, *checkout.libraries]):
            try:
                text, unknown_macro = preprocessor.expand(file)
                for definition in split(text, file, unknown_macro):
                    self._add(definition, is_source=file in sources)
            except Unusable as problem:
                if file in sources:
                    self.unreadable[file] = problem

    def find(self, name: str, near: Path) -> Definition | None:
        """The definition of a name. Of several, the one closest to the file that uses it."""
        candidates = self._by_name.get(name, [])
        usable = [each for each in candidates if not each.problem] or candidates
        if not usable:
            return None
        file = nearest((each.file for each in usable), near)
        return next(each for each in usable if each.file == file)

    def needed_by(self, module: Definition) -> list[Definition]:
        """All that a module uses, directly or not. Each comes after what it uses itself."""
        ordered: list[Definition] = []
        seen = {module.name}

        def visit(user: Definition) -> None:
            for name in user.uses:
                if name not in seen and (found := self.find(name, user.file)):
                    seen.add(name)
                    visit(found)
                    ordered.append(found)

        visit(module)
        return ordered

    def _add(self, definition: Definition, *, is_source: bool) -> None:
        namesakes = self._by_name[definition.name]
        original = next((d for d in namesakes if lex(d.text) == lex(definition.text)), None)
        namesakes.append(definition)
        if definition.kind != "module" or not is_source:
            return
        if original is None:
            self.modules.append(definition)
        elif original.file != definition.file:
            self.copies.append((definition, original))
