"""Admits a testbench: it reaches the design through its ports alone, and cannot fake a report."""

from typing import Any

import pyslang
from pyslang.ast import Compilation, CompilationOptions, SymbolKind
from pyslang.syntax import SyntaxKind

from magnon_verl.volterra.verify.rig import ALARM
from magnon_verl.volterra.verify.subject import Subject
from magnon_verl.volterra.verify.task import TESTBENCH
from magnon_verl.volterra.verilog import gate
from magnon_verl.volterra.verilog.design import Rejected
from magnon_verl.volterra.verilog.extract import extract
from magnon_verl.volterra.verilog.flatten import flatten, parse
from magnon_verl.volterra.verilog.source import Source, nodes, tokens

_ALLOWED = (
    *("$finish", "$stop", "$random", "$urandom", "$urandom_range", "$dist_uniform"),
    *("$monitoron", "$monitoroff", "$swrite", "$fflush", "$isunbounded"),
)
_REPORTS = ("$error", "$fatal")
_CONCURRENT = (SyntaxKind.AssertPropertyStatement, SyntaxKind.AssumePropertyStatement)
_IMMEDIATE = (SyntaxKind.ImmediateAssertStatement, SyntaxKind.ImmediateAssumeStatement)
_STANDARD_ERROR = "32'h8000_0002"


def admit(response: str, subject: Subject) -> str:
    """The testbench in a response, with `$error` as its only way to report. Raises `Rejected`.

    It is elaborated with an empty module in the design's place, so no name inside one resolves.
    """
    library = subject.library + subject.shell
    text = flatten(extract(response, TESTBENCH, gate.definitions(parse(library))), synthesis=False)
    source = Source(text)
    _refuse_paths_into_the_design(source, subject.task.top)
    if source.find(*_CONCURRENT):
        raise Rejected(
            "compile_error", "Icarus cannot run `assert property`. Check with `if` or `assert`."
        )
    try:
        checked = gate.check(
            _with_plain_reports(source), TESTBENCH, library=library, allow=_ALLOWED
        )
    except Rejected as error:
        raise Rejected(error.reason, str(error).replace("in a design", "here")) from None
    _check_instances(checked.text, subject)
    if not reports(Source(checked.text)):
        raise Rejected("no_checks", "It never reports a fault. Call `$error` or `$fatal` on one.")
    return checked.text


def reports(source: Source) -> list[Any]:
    """The statements that report a fault."""
    statements = source.find(SyntaxKind.ExpressionStatement)
    return [each for each in statements if each.expr.getFirstToken().rawText in _REPORTS]


def with_alarms(testbench: str) -> str:
    """An admitted testbench in which a report is written to standard error, and ends the run."""
    source = Source(testbench)
    for report in reports(source):
        said = "".join(f", {argument}" for argument in _arguments(source, report))
        alarm = f'$fdisplay({_STANDARD_ERROR}, "{ALARM}at %0d ns: ", $time{said});'
        source.replace(report.expr, f"begin {alarm} $finish")
        source.insert_at(source.span(report)[1], " end ")
    return source.text


def _arguments(source: Source, report: Any) -> list[str]:
    call = report.expr
    if call.kind != SyntaxKind.InvocationExpression or not call.arguments:
        return []
    given = nodes(call.arguments.parameters)
    return [source.spelling(each) for each in given if each.kind != SyntaxKind.EmptyArgument]


def _with_plain_reports(source: Source) -> str:
    """With `$error` for `$fatal`, and for an assertion that has no `else`."""
    for report in reports(source):
        arguments = _arguments(source, report)
        if report.expr.getFirstToken().rawText == "$fatal" and arguments[:1] in (
            ["0"],
            ["1"],
            ["2"],
        ):
            del arguments[0]
        source.replace(report.expr, f"$error({', '.join(arguments)})")
    source = Source(source.text)
    for assertion in source.find(*_IMMEDIATE):
        if not assertion.action.elseClause:
            start, end = source.span(assertion.action)
            source.insert_at(start, " begin ")
            source.insert_at(end, ' end else $error("an assertion failed");')
    return source.text


def _refuse_paths_into_the_design(source: Source, top: str) -> None:
    instances = {top} | {
        instance.decl.name.valueText
        for each in source.find(SyntaxKind.HierarchyInstantiation)
        if each.type.valueText == top
        for instance in nodes(each.instances)
        if instance.decl
    }
    for path in source.find(SyntaxKind.ScopedName):
        last = path.left.right if path.left.kind == SyntaxKind.ScopedName else path.left
        if last.getFirstToken().valueText in instances:
            raise Rejected(
                "forbidden_construct",
                f"`{''.join(tokens(path))[:60]}` reaches inside the design. Use only the signals "
                "that are connected to its ports.",
            )


def _check_instances(testbench: str, subject: Subject) -> None:
    """The design must be there, with the parameters that its variants have."""
    top, library = subject.task.top, subject.library + subject.shell
    options = CompilationOptions()
    options.topModules = {TESTBENCH, "volterra_defaults"}
    options.flags = gate.AS_LENIENT_AS_SIMULATORS
    sources, compilation = pyslang.SourceManager(), Compilation(pyslang.Bag([options]))
    defaults = f"module volterra_defaults; {top} plain(); endmodule\n"
    compilation.addSyntaxTree(parse(library + defaults + testbench, sources))
    found: dict[str, list[dict[str, str]]] = {}
    for root in compilation.getRoot().topInstances:
        instances: list[Any] = []
        root.visit(lookup_table={SymbolKind.Instance: instances.append})
        found[root.name] = [_values(each) for each in instances if each.definition.name == top]
    if not found[TESTBENCH]:
        raise Rejected("no_instance", f"`{TESTBENCH}` must instantiate `{top}`.")
    wanted = found["volterra_defaults"][0]
    for values in found[TESTBENCH]:
        for name in (name for name in subject.parameters if values[name] != wanted[name]):
            raise Rejected(
                "wrong_parameters",
                f"Instantiate `{top}` with {name} = {wanted[name]}, its default.",
            )


def _values(instance: Any) -> dict[str, str]:
    def value(parameter: Any) -> str:
        if parameter.kind == SymbolKind.TypeParameter:
            return f"a type of {parameter.targetType.type.bitstreamWidth} bits"
        given = parameter.value.value
        is_number = isinstance(given, pyslang.SVInt) and not given.hasUnknown
        return str(int(given) if is_number else given)

    return {parameter.name: value(parameter) for parameter in instance.body.parameters}
