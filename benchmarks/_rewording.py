"""Rewords Verilog without changing its hardware: other names, another order, inverted tests."""

from pyslang.parsing import Token, TokenKind
from pyslang.syntax import SyntaxKind

from magnon_verl.volterra.verilog.source import Source, nodes

COMMUTATIVE = (
    SyntaxKind.AddExpression,
    SyntaxKind.MultiplyExpression,
    SyntaxKind.BinaryAndExpression,
    SyntaxKind.BinaryOrExpression,
    SyntaxKind.BinaryXorExpression,
    SyntaxKind.LogicalAndExpression,
    SyntaxKind.LogicalOrExpression,
    SyntaxKind.EqualityExpression,
)
MIRRORED = {
    SyntaxKind.LessThanExpression: ">",
    SyntaxKind.GreaterThanExpression: "<",
    SyntaxKind.LessThanEqualExpression: ">=",
    SyntaxKind.GreaterThanEqualExpression: "<=",
}
MOVABLE = (
    SyntaxKind.ContinuousAssign,
    SyntaxKind.AlwaysBlock,
    SyntaxKind.HierarchyInstantiation,
    SyntaxKind.PrimitiveInstantiation,
)


def reworded(design, rng):
    """The text of a design that has passed the gate, with every kind of rewording."""
    text = renamed(design.text, {port.name for port in design.ports}, rng)
    for step in (reordered, swapped, swapped, inverted, inverted):
        text = step(text, rng)
    return text


def renamed(text, kept, rng):
    source, tokens = Source(text), []
    declared = {node.name.valueText for node in source.find(SyntaxKind.Declarator)} - kept
    names = {name: f"n{rng.getrandbits(32):x}" for name in sorted(declared)}
    for module in source.find(SyntaxKind.ModuleDeclaration):
        module.visit(lambda node: tokens.append(node) if isinstance(node, Token) else None)
    for token in tokens:
        if token.kind == TokenKind.Identifier and token.valueText in names:
            source.replace_token(token, names[token.valueText])
    return source.text


def reordered(text, rng):
    """Shuffles each module's blocks, and the items of each innermost `case`."""
    source = Source(text)
    modules = source.find(SyntaxKind.ModuleDeclaration)
    shuffle(source, [[m for m in each.members if m.kind in MOVABLE] for each in modules], rng)
    source = Source(source.text)
    cases = [
        [item for item in nodes(case.items) if item.kind == SyntaxKind.StandardCaseItem]
        for case in source.find(SyntaxKind.CaseStatement)
        if case.caseKeyword.kind == TokenKind.CaseKeyword and str(case).count("endcase") == 1
    ]
    shuffle(source, cases, rng)
    return source.text


def shuffle(source, groups, rng):
    for group in groups:
        for old, new in zip(group, rng.sample(group, len(group)), strict=True):
            source.replace(old, source.spelling(new))


def swapped(text, rng):
    """Exchanges the operands of some operators."""
    source = Source(text)
    for node in disjoint(source, source.find(*COMMUTATIVE, *MIRRORED), rng):
        operator = MIRRORED.get(node.kind, node.operatorToken.rawText)
        left, right = source.spelling(node.left), source.spelling(node.right)
        source.replace(node, f"(({right}) {operator} ({left}))")
    return source.text


def inverted(text, rng):
    """Negates some conditions and exchanges their branches, but for those of a reset."""
    source = Source(text)
    branching = [
        node
        for node in source.find(SyntaxKind.ConditionalStatement)
        if node.elseClause and not any(word in str(node.predicate) for word in ("rst", "reset"))
    ]
    for node in disjoint(source, branching + source.find(SyntaxKind.ConditionalExpression), rng):
        test = f"!({source.spelling(node.predicate)})"
        if node.kind == SyntaxKind.ConditionalExpression:
            yes, no = source.spelling(node.left), source.spelling(node.right)
            source.replace(node, f"({test} ? ({no}) : ({yes}))")
        else:
            yes, no = source.spelling(node.statement), source.spelling(node.elseClause.clause)
            source.replace(node, f"if ({test}) begin {no} end else begin {yes} end")
    return source.text


def disjoint(source, found, rng):
    """About half of the nodes, none inside another, and none in the head of a loop."""
    taken = []
    for node in rng.sample(found, (len(found) + 1) // 2):
        start, end = source.span(node)
        free = all(end <= low or high <= start for low, high in map(source.span, taken))
        if (
            free
            and "Loop" not in str(node.parent.kind)
            and "Loop" not in str(node.parent.parent.kind)
        ):
            taken.append(node)
    return taken
