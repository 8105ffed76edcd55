"""Keeps a design from reaching, ending or outwitting its testbench.

The design is elaborated alone, so any name that would resolve only inside a testbench is an error.
"""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

import pyslang
from pyslang import Diags
from pyslang.ast import (
    ArgumentDirection,
    Compilation,
    CompilationFlags,
    CompilationOptions,
    ExpressionKind,
    SymbolKind,
    UnaryOperator,
)
from pyslang.parsing import Token, TokenKind
from pyslang.syntax import SyntaxKind

from magnon_verl.volterra.verilog.design import Design, Direction, Port, Rejected
from magnon_verl.volterra.verilog.extract import extract
from magnon_verl.volterra.verilog.flatten import flatten, parse, printed, quoted, raise_errors
from magnon_verl.volterra.verilog.lower import lowered, without_checks
from magnon_verl.volterra.verilog.parameters import with_defaults

_PRINTING = ("display", "write", "strobe", "monitor")
_SYSTEM_NAMES = frozenset(
    f"${name}"
    for names in (
        (task + base for task in _PRINTING for base in ("", "b", "h", "o")),
        ("info", "warning", "error", "sformat", "sformatf"),
        ("time", "stime", "realtime", "timeformat", "printtimescale"),
        # Simulators are run with dumping turned off.
        ("dumpfile", "dumpvars", "dumpon", "dumpoff", "dumpall", "dumpflush"),
        ("signed", "unsigned", "cast", "bits", "size", "left", "right", "low", "high"),
        ("increment", "dimensions", "unpacked_dimensions", "typename", "isunknown"),
        ("countones", "countbits", "onehot", "onehot0", "past", "rose", "fell", "stable"),
        ("rtoi", "itor", "realtobits", "bitstoreal", "shortrealtobits", "bitstoshortreal"),
        ("clog2", "ln", "log10", "exp", "sqrt", "pow", "floor", "ceil", "hypot", "abs"),
        ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
        ("asinh", "acosh", "atanh", "min", "max"),
    )
    for name in names
)
_REFUSED_TOKENS = frozenset(
    {
        TokenKind.RootSystemName,
        *(
            getattr(TokenKind, f"{word}Keyword")
            for word in ("Force", "Release", "Bind", "Alias", "Program", "Config", "Extern")
        ),
        # Switches conduct both ways, so they can drive an input.
        *(
            getattr(TokenKind, f"{word}Keyword")
            for word in ("Tran", "TranIf0", "TranIf1", "Rtran", "RtranIf0", "RtranIf1")
        ),
    }
)
_REFUSED_SYNTAX = {
    SyntaxKind.DPIImport: "A DPI import",
    SyntaxKind.DPIExport: "A DPI export",
    SyntaxKind.ExplicitAnsiPort: "A port expression",
    SyntaxKind.ExplicitNonAnsiPort: "A port expression",
    SyntaxKind.PortConcatenation: "A port expression",
}
_DEFINITIONS = (
    SyntaxKind.ModuleDeclaration,
    SyntaxKind.InterfaceDeclaration,
    SyntaxKind.PackageDeclaration,
    SyntaxKind.UdpDeclaration,
)
_RECURSION_CHECKED = 4
_GENERATES = (SyntaxKind.IfGenerate, SyntaxKind.CaseGenerate, SyntaxKind.LoopGenerate)
AS_LENIENT_AS_SIMULATORS = (
    CompilationFlags.AllowUseBeforeDeclare
    | CompilationFlags.AllowHierarchicalConst
    | CompilationFlags.AllowMergingAnsiPorts
    | CompilationFlags.AllowUnnamedGenerate
    | CompilationFlags.RelaxEnumConversions
    | CompilationFlags.RelaxStringConversions
    | CompilationFlags.DisableInstanceCaching
)
_UNRESOLVED = (
    Diags.UndeclaredIdentifier,
    Diags.TypoIdentifier,
    Diags.CouldNotResolveHierarchicalPath,
    Diags.UnknownClassOrPackage,
    Diags.UnknownPackage,
)
_REFERENCES = (
    ExpressionKind.NamedValue,
    ExpressionKind.HierarchicalValue,
    ExpressionKind.MemberAccess,
    ExpressionKind.ArbitrarySymbol,
    ExpressionKind.Call,
)
_STEPS = (
    UnaryOperator.Preincrement,
    UnaryOperator.Predecrement,
    UnaryOperator.Postincrement,
    UnaryOperator.Postdecrement,
)
_DIRECTIONS: dict[Any, Direction] = {
    ArgumentDirection.In: "input",
    ArgumentDirection.Out: "output",
    ArgumentDirection.InOut: "inout",
}


def admit(
    response: str,
    top: str,
    *,
    library: str = "",
    parameters: Mapping[str, int | str] | None = None,
    allow: Collection[str] = (),
) -> Design:
    """Extract the design from a response, and `check` it."""
    given = definitions(parse(library)) if library else ()
    source = extract(response, top, given)
    return check(source, top, library=library, parameters=parameters, allow=allow)


def check(
    source: str,
    top: str,
    *,
    library: str = "",
    parameters: Mapping[str, int | str] | None = None,
    allow: Collection[str] = (),
) -> Design:
    """The design, if it compiles alone and keeps to itself. Raises `Rejected`.

    `library` is trusted Verilog that the design may instantiate, `parameters` override those of
    `top`, and `allow` names further system tasks, such as `$readmemh`.
    """
    text, library = without_checks(flatten(source)), _flat_library(library)
    if parameters:
        text = with_defaults(text, top, parameters)
    sources = pyslang.SourceManager()
    tree = parse(text, sources)
    # Tokens from macros can join into a comment or a directive once they are written out.
    if text != source and printed(tree).split() != text.split():
        raise Rejected("forbidden_construct", "The macros do not expand to whole tokens.")
    trees = [parse(library, sources), tree] if library else [tree]
    known = {name for each in trees for name in definitions(each)}
    generates = _check_syntax(tree, known, allow)
    compilation = _elaborate(trees, top, AS_LENIENT_AS_SIMULATORS)
    raise_errors(compilation.getAllDiagnostics(), sources)
    instances = compilation.getRoot().topInstances
    if not instances:
        raise Rejected("wrong_module", f"Define a module named `{top}`.")
    _check_inputs(instances[0], sources)
    if generates:
        # Under other parameters, a simulator takes branches that this elaboration did not.
        flags = AS_LENIENT_AS_SIMULATORS | CompilationFlags.CheckUninstantiated
        depth = _RECURSION_CHECKED if any(map(_is_recursive, trees)) else None
        every_branch = _elaborate(trees, top, flags, depth)
        diagnostics = every_branch.getAllDiagnostics()
        raise_errors((each for each in diagnostics if each.code in _UNRESOLVED), sources)
        _check_inputs(every_branch.getRoot().topInstances[0], sources)
        _check_dotted_names(tree, every_branch.getRoot())
    ports, values = _ports(instances[0]), _parameters(instances[0])
    return Design(top, text, ports, definitions(tree), library, values)


def for_icarus(design: Design) -> Design:
    """The design, rewritten where Icarus is stricter than other simulators."""
    text, library = lowered(design.text), lowered(design.library)
    if (text, library) == (design.text, design.library):
        return design
    return check(text, design.top, library=library)


@lru_cache(maxsize=16)
def _flat_library(library: str) -> str:
    return without_checks(flatten(library)) if library.strip() else ""


def definitions(tree: Any) -> tuple[str, ...]:
    """The modules, interfaces, packages and primitives in a syntax tree."""
    root = tree.root
    members = root.members if root.kind == SyntaxKind.CompilationUnit else [root]
    return tuple(
        getattr(member, "header", member).name.valueText
        for member in members
        if member.kind in _DEFINITIONS
    )


def _check_syntax(tree: Any, known: Collection[str], allow: Collection[str]) -> bool:
    """Refuse what no design needs. True if the design has generate blocks."""
    generates = False

    def refuse(what: str, token: Any) -> None:
        where = quoted(token.location, tree.sourceManager)
        raise Rejected("forbidden_construct", f"{what} is not allowed in a design{where}")

    def inspect(node: Any) -> None:
        nonlocal generates
        kind = node.kind
        if isinstance(node, Token):
            if kind in _REFUSED_TOKENS or (
                kind == TokenKind.SystemIdentifier
                and node.rawText not in _SYSTEM_NAMES
                and node.rawText not in allow
            ):
                refuse(f"`{node.rawText[:60]}`", node)
        elif kind in _REFUSED_SYNTAX:
            refuse(_REFUSED_SYNTAX[kind], node.getFirstToken())
        elif kind == SyntaxKind.HierarchyInstantiation and node.type.valueText not in known:
            raise Rejected("compile_error", f"Module `{node.type.valueText[:60]}` is not defined.")
        elif kind in _GENERATES:
            generates = True

    tree.root.visit(inspect)
    return generates


def _check_dotted_names(tree: Any, root: Any) -> None:
    """In a branch that is not taken, slang lets a path that leads nowhere pass in silence."""
    resolved: set[Any] = set()

    def on_expression(expression: Any) -> None:
        resolved.add(expression.sourceRange.start)

    def on_defparam(defparam: Any) -> None:
        if defparam.target:
            resolved.add(defparam.syntax.sourceRange.start)

    def on_name(name: Any) -> None:
        if name.separator.kind == TokenKind.Dot and name.sourceRange.start not in resolved:
            where = quoted(name.sourceRange.start, tree.sourceManager)
            raise Rejected("compile_error", f"`{str(name).strip()[:60]}` is not defined{where}")

    root.visit(
        lookup_table={**dict.fromkeys(_REFERENCES, on_expression), SymbolKind.DefParam: on_defparam}
    )
    tree.root.visit(lookup_table={SyntaxKind.ScopedName: on_name})


def _is_recursive(tree: Any) -> bool:
    """Whether a module instantiates itself, so that taking every branch would never end."""
    instantiations: list[Any] = []
    tree.root.visit(lookup_table={SyntaxKind.HierarchyInstantiation: instantiations.append})
    for instantiation in instantiations:
        module = instantiation.parent
        while module is not None and module.kind != SyntaxKind.ModuleDeclaration:
            module = module.parent
        if module is not None and module.header.name.valueText == instantiation.type.valueText:
            return True
    return False


def _elaborate(trees: list[Any], top: str, flags: int, depth: int | None = None) -> Any:
    options = CompilationOptions()
    options.maxInstanceDepth = depth or options.maxInstanceDepth
    options.topModules = {top}
    options.flags = flags
    compilation = Compilation(pyslang.Bag([options]))
    for tree in trees:
        compilation.addSyntaxTree(tree)
    return compilation


def _check_inputs(top: Any, sources: Any) -> None:
    """Simulators join a port to the net outside it, so a driven input drives the testbench."""
    inputs: set[Any] = set()
    targets: list[Any] = []

    def refuse(symbol: Any, location: Any) -> None:
        raise Rejected(
            "forbidden_construct",
            f"The input `{symbol.name[:60]}` is driven inside its module"
            + quoted(location, sources),
        )

    def on_port(port: Any) -> None:
        if port.direction == ArgumentDirection.In and (inner := port.internalSymbol):
            inputs.add(inner)
            if inner.kind == SymbolKind.Net and (
                inner.initializer or inner.netType.name not in ("wire", "tri", "uwire")
            ):
                refuse(inner, inner.location)

    def on_instance(instance: Any) -> None:
        for connection in instance.portConnections:
            direction = getattr(connection.port, "direction", ArgumentDirection.In)
            if direction != ArgumentDirection.In and connection.expression:
                targets.append(connection.expression)

    top.visit(
        lookup_table={
            SymbolKind.Port: on_port,
            SymbolKind.Instance: on_instance,
            ExpressionKind.Assignment: targets.append,
            ExpressionKind.UnaryOp: lambda e: targets.append(e.operand) if e.op in _STEPS else None,
        }
    )
    while targets:
        target = targets.pop()
        kind = target.kind
        if kind in (ExpressionKind.NamedValue, ExpressionKind.HierarchicalValue):
            if target.symbol in inputs:
                refuse(target.symbol, target.sourceRange.start)
        elif kind == ExpressionKind.Assignment:
            targets.append(target.left)
        elif kind == ExpressionKind.Concatenation:
            targets += target.operands
        elif kind == ExpressionKind.Conversion:
            targets.append(target.operand)
        elif kind == ExpressionKind.SimpleAssignmentPattern:
            targets += target.elements
        elif kind == ExpressionKind.Streaming:
            targets += (stream.operand for stream in target.streams)
        elif kind in (
            ExpressionKind.ElementSelect,
            ExpressionKind.RangeSelect,
            ExpressionKind.MemberAccess,
        ):
            targets.append(target.value)


def _ports(top: Any) -> tuple[Port, ...]:
    ports = []
    for port in top.body.portList:
        if port.kind != SymbolKind.Port or port.direction not in _DIRECTIONS:
            raise Rejected("wrong_ports", f"`{port.name[:60]}` must be an input, output or inout.")
        if not port.isNullPort:
            kind, direction = port.type.canonicalType, _DIRECTIONS[port.direction]
            array = kind.kind == SymbolKind.FixedSizeUnpackedArrayType
            bounds = (kind.range.left, kind.range.right) if array else None
            ports.append(Port(port.name, direction, kind.bitstreamWidth, kind.isSigned, bounds))
    return tuple(ports)


def _parameters(top: Any) -> tuple[tuple[str, str], ...]:
    return tuple(
        (parameter.name, str(parameter.value))
        for parameter in top.body.parameters
        if parameter.kind == SymbolKind.Parameter and parameter.type.isIntegral and parameter.value
    )
