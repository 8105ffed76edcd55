"""Rewrites what models rightly write, but the gate, Yosys or Icarus would refuse, in plainer terms.

The gate checks whatever a simulator is given, so no rewrite needs to be trusted.
"""

import re
from collections.abc import Callable
from typing import Any

from pyslang.syntax import SyntaxKind

from magnon_verl.volterra.verilog.floating import HAS_Z, z_from_a_buffer
from magnon_verl.volterra.verilog.source import Source, nodes, tokens

_ENDINGS = ("$finish", "$fatal", "$stop")
_ASSERTION_MEMBERS = (
    SyntaxKind.ConcurrentAssertionMember,
    SyntaxKind.PropertyDeclaration,
    SyntaxKind.SequenceDeclaration,
    SyntaxKind.DefaultDisableDeclaration,
    SyntaxKind.ClockingDeclaration,
)
_ASSERTION_STATEMENTS = (
    SyntaxKind.AssertPropertyStatement,
    SyntaxKind.AssumePropertyStatement,
    SyntaxKind.CoverPropertyStatement,
)
_DECLARATIONS = (
    SyntaxKind.TypedefDeclaration,
    SyntaxKind.ParameterDeclarationStatement,
    SyntaxKind.FunctionDeclaration,
    SyntaxKind.NetDeclaration,
    SyntaxKind.DataDeclaration,
)
_ENUM_METHOD = re.compile(r"(?<=[\w\]])\s*\.\s*(?:first|last|next|prev|num|name)\b")
_PRINTING = re.compile(
    r"\$(?:display|write|strobe|monitor|info|warning|error|dump|timeformat|printtimescale)"
)
# In hardware no bit is unknown.
_BIT_TESTS = {"$onehot": "== 1", "$onehot0": "<= 1", "$isunknown": "< 0"}
_LABELS = "volterra_labels_"


_Rewrites = tuple[tuple[re.Pattern[str], Callable[[Source], None]], ...]


def without_checks(text: str) -> str:
    """Flattened text, less the assertions and guards that are no part of its hardware."""
    return _rewritten(text, _CHECKS)


def for_yosys(text: str) -> str:
    """Flattened text, less what only prints, and with what Yosys lacks spelt out."""
    return _rewritten(text, _FOR_YOSYS)


def with_resets_first(text: str) -> str:
    """Flattened text in which a block with an asynchronous reset starts by testing it."""
    return _rewritten(text, ((re.compile(r"edge\b"), _test_reset_first),))


def lowered(text: str) -> str:
    """Flattened text that Icarus may compile, for where a netlist cannot stand in for it."""
    return _rewritten(text, _FOR_ICARUS)


def _rewritten(text: str, rewrites: _Rewrites) -> str:
    # Macros can leave a directive behind, which the gate refuses and nothing must obey.
    for trigger, rewrite in rewrites if "`" not in text else ():
        if trigger.search(text):
            rewrite(source := Source(text))
            text = source.text
    return text


def _drop_concurrent_assertions(source: Source) -> None:
    for member in source.outermost(*_ASSERTION_MEMBERS, *_ASSERTION_STATEMENTS):
        alone = member.parent.kind in (SyntaxKind.IfGenerate, SyntaxKind.LoopGenerate)
        source.replace(member, "begin end" * (alone or member.kind in _ASSERTION_STATEMENTS))


def _drop_guard_endings(source: Source) -> None:
    """`if (WIDTH < 1) $fatal` and `assert (...) else $fatal` check the design's user."""
    parameters = {
        declarator.name.valueText
        for declaration in source.find(SyntaxKind.ParameterDeclaration)
        for declarator in nodes(declaration.declarators)
    }

    def guards(node: Any) -> bool:
        if node.kind not in (SyntaxKind.IfGenerate, SyntaxKind.ConditionalStatement):
            return bool(node.kind == SyntaxKind.ImmediateAssertStatement)
        names = _names(node.condition if node.kind == SyntaxKind.IfGenerate else node.predicate)
        return bool(names) and names <= parameters

    for call in source.find(SyntaxKind.ExpressionStatement, SyntaxKind.ElabSystemTask):
        if call.getFirstToken().rawText in _ENDINGS:
            outer = call.parent
            while outer is not None and not guards(outer):
                outer = outer.parent
            if outer is not None:
                elaborated = call.kind == SyntaxKind.ElabSystemTask
                source.replace(call, "initial " * elaborated + "begin end")


def _drop_printing(source: Source) -> None:
    for statement in source.outermost(SyntaxKind.ExpressionStatement):
        if _PRINTING.match(statement.expr.getFirstToken().rawText):
            source.replace(statement, "begin end" + "\n" * source.spelling(statement).count("\n"))


def _spell_out_inside(source: Source) -> None:
    for test in source.outermost(SyntaxKind.InsideExpression):
        value, choices = f"({source.spelling(test.expr)})", []
        for item in nodes(test.ranges.valueRanges):
            if item.kind == SyntaxKind.ValueRangeExpression:
                low, high = source.spelling(item.left), source.spelling(item.right)
                bounds = [
                    f"{value} {op} ({end})" for op, end in ((">=", low), ("<=", high)) if end != "$"
                ]
                choices.append(" && ".join(bounds))
            else:
                choices.append(f"{value} ==? ({source.spelling(item)})")
        source.replace(test, f"({' || '.join(choices)})")


def _spell_out_bit_tests(source: Source) -> None:
    for call in source.find(SyntaxKind.InvocationExpression):
        name = call.left.getFirstToken()
        if name.rawText in _BIT_TESTS and call.arguments:
            source.replace_token(name, "($countones")
            source.insert_at(source.span(call)[1], f" {_BIT_TESTS[name.rawText]})")


def _test_reset_first(source: Source) -> None:
    """`q <= rst ? 0 : d` becomes `if (rst) q <= 1'b1 ? 0 : d; else q <= 1'b0 ? 0 : d`."""
    for timed in source.outermost(SyntaxKind.TimingControlStatement):
        events = source.outermost(SyntaxKind.SignalEventExpression, within=timed.timingControl)
        levels = {source.spelling(e.expr).strip("() "): e.edge.rawText for e in events if e.edge}
        resets = list(levels.keys() & _names(timed.statement))
        if len(levels) != 2 or len(resets) != 1:
            continue
        level = int(levels[resets[0]] == "posedge")
        name, body = (
            rf"(?<![\w$.]){re.escape(resets[0])}(?![\w$])",
            source.spelling(timed.statement),
        )
        acting, idle = (re.sub(name, f"1'b{bit}", body) for bit in (level, 1 - level))
        test = "!" * (1 - level) + resets[0]
        source.replace(timed.statement, f" if ({test}) begin {acting} end else begin {idle} end")


def _enums_as_vectors(source: Source) -> None:
    """Icarus wants a cast even in `state <= go ? RUN : IDLE`. The labels stay as they are."""
    if _ENUM_METHOD.search(source.text):
        return
    for number, enum in enumerate(source.outermost(SyntaxKind.EnumType)):
        owner = enum.parent
        if (
            owner.kind in (SyntaxKind.TypedefDeclaration, SyntaxKind.DataDeclaration)
            and len(enum.members)
            and not len(enum.dimensions)
            and not tokens(owner)[-2].startswith(_LABELS)
        ):
            first = nodes(enum.members)[0].name.valueText
            source.insert_before(
                owner, f"typedef {source.spelling(enum)} {_LABELS}{first}{number}; "
            )
            source.replace(enum, f"{source.spelling(enum.baseType) if enum.baseType else 'int'} ")


def _declare_before_use(source: Source) -> None:
    """Icarus 12, Verilator and Yosys let a module use a signal above its declaration."""
    for module in source.find(SyntaxKind.ModuleDeclaration):
        members = list(module.members)
        first_use: dict[str, int] = {}
        for number, member in enumerate(members):
            spelt = tokens(member)
            if member.kind in (SyntaxKind.NetDeclaration, SyntaxKind.DataDeclaration):
                names = [each.name.rawText for each in nodes(member.declarators)]
                place = min((first_use.get(name, number) for name in names), default=number)
                if place < number and not _needs_any(member, members[place:number]):
                    _hoist(source, member, members[place])
            if member.kind != SyntaxKind.PortDeclaration:
                for before, name in zip(["", *spelt], spelt, strict=False):
                    if before != ".":
                        first_use.setdefault(name, number)


def _needs_any(declaration: Any, passed: list[Any]) -> bool:
    """Whether a declaration's type or initial value may rest on one of these members."""
    parts = [declaration.type]
    for declarator in nodes(declaration.declarators):
        parts += [declarator] if declaration.kind != SyntaxKind.NetDeclaration else []
        parts += declarator.dimensions
    needed = set().union(*map(_names, parts))
    return any(
        each.kind == SyntaxKind.PackageImportDeclaration
        or (each.kind in _DECLARATIONS and needed.intersection(tokens(each)))
        for each in passed
    )


def _names(node: Any) -> set[str]:
    found: list[Any] = []
    kinds = (SyntaxKind.IdentifierName, SyntaxKind.IdentifierSelectName)
    node.visit(lookup_table=dict.fromkeys(kinds, found.append))
    return {name.identifier.valueText for name in found}


def _hoist(source: Source, declaration: Any, above: Any) -> None:
    text, stays = source.spelling(declaration), ""
    if declaration.kind == SyntaxKind.NetDeclaration:
        for declarator in nodes(declaration.declarators):
            if declarator.initializer:
                whole = source.spelling(declarator)
                text = text.replace(whole, declarator.name.valueText, 1)
                stays += f"assign {whole}; "
    source.insert_before(above, text + "\n")
    source.replace(declaration, stays)


_CHECKS: _Rewrites = (
    (re.compile(r"\b(?:property|sequence)\b"), _drop_concurrent_assertions),
    (re.compile(r"\$(?:finish|fatal|stop)\b"), _drop_guard_endings),
)
_FOR_YOSYS: _Rewrites = (
    (_PRINTING, _drop_printing),
    (re.compile(r"\$(?:onehot|isunknown)"), _spell_out_bit_tests),
    (re.compile(r"\$\s*[\]:]"), _spell_out_inside),
    (HAS_Z, z_from_a_buffer),
)
_FOR_ICARUS: _Rewrites = (
    (re.compile(r"\benum\b"), _enums_as_vectors),
    (
        re.compile(r"(?s)\A(?>.*?\b(?:always\w*|assign)\b).*?[;d]\s+(?:wire|reg|logic|integer)\b"),
        _declare_before_use,
    ),
)
