import contextlib
import gzip
import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from magnon_verl.core import InputError
from magnon_verl.mouseion.constraints import check, validate
from magnon_verl.mouseion.document import PROV
from magnon_verl.mouseion.edges import KINDS, Edge, edges_of, write_provn
from magnon_verl.mouseion.reading import parse, read_document

TURTLE = f"@prefix prov: <{PROV}> . @prefix : <urn:x:> .\n"
XML = f'<prov:document xmlns:prov="{PROV}" xmlns:ex="urn:x:">{{}}</prov:document>'


def edges(document):
    return edges_of(check(document).records)


def test_a_real_run_reads_alike_in_six_formats(shared_data):
    documents = [read_document(f) for f in (shared_data / "prov/cwlprov").glob("primary.*")]
    assert len(documents) == 6
    assert [len(found) for found in {frozenset(edges(d)) for d in documents}] == [28]
    # The engine reads the clock once for the activity and again for its start.
    assert {tuple(v.constraint for v in validate(d)) for d in documents} == {(28,)}


def test_every_kind_of_edge_survives_every_format(every_format):
    written = {Edge(kind, f"urn:x:from{i}", f"urn:x:to{i}") for i, kind in enumerate(KINDS)}
    text = write_provn(written, {"ex": "urn:x:"})
    for form in (text, *every_format(text).values()):
        assert edges(parse(form)) == written


@pytest.mark.parametrize(
    ("triples", "statement"),
    [
        (":a prov:generated :e .", "wasGeneratedBy(e, a, -)"),
        (":e prov:wasRevisionOf :f .", "wasDerivedFrom(e, f)"),
        (":a prov:qualifiedUsage [ prov:entity :e ] .", "used(a, e, -)"),
        (":x prov:qualifiedInfluence [ prov:agent :y ] .", "wasInfluencedBy(x, y)"),
        (
            ":e prov:qualifiedQuotation [ prov:entity :f ; prov:hadActivity :a ] .",
            "wasDerivedFrom(e, f, a, -, -)",
        ),
        (
            ":x prov:actedOnBehalfOf :y ; prov:qualifiedDelegation [ prov:hadActivity :a ] .",
            "actedOnBehalfOf(x, y, a)",
        ),
    ],
)
def test_reads_each_form_of_prov_o(provn, triples, statement):
    assert validate(parse(TURTLE + triples)) == []
    assert edges(parse(TURTLE + triples)) == edges(parse(provn(statement)))


@pytest.mark.parametrize(
    ("triples", "constraint"),
    [
        (":x a prov:Entity, prov:Activity .", 55),
        (":c a prov:EmptyCollection ; prov:hadMember :e .", 56),
        (":a prov:qualifiedUsage :u . :u prov:entity :e, :f .", 23),
        (':a prov:startedAtTime "2020-01-01T00:00:00", "2021-01-01T00:00:00" .', 22),
    ],
)
def test_turtle_keeps_its_contradictions(triples, constraint):
    assert [violation.constraint for violation in validate(parse(TURTLE + triples))] == [constraint]


def test_a_record_that_the_library_drops_is_a_violation():
    text = json.dumps({"prefix": {"ex": "urn:x:"}, "hadMember": {"_:m": {"prov:entity": "ex:e"}}})
    assert [violation.constraint for violation in validate(parse(text))] == [4]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gzip"])
def test_reads_xml_however_it_was_saved(tmp_path, encoding):
    declared = {"utf-8-sig": "utf-8", "gzip": "utf-8"}.get(encoding, encoding)
    text = f'<?xml version="1.0" encoding="{declared}"?>\r\n<!-- made by hand -->\r\n'
    text += XML.format('<?note?><prov:entity prov:id="ex:caf\u00e9"/>')
    file = tmp_path / "document"
    file.write_bytes(gzip.compress(text.encode()) if encoding == "gzip" else text.encode(encoding))
    assert [statement.id for statement in read_document(file).instances[None]] == [
        "urn:x:caf\u00e9"
    ]


def test_a_legacy_encoding_is_refused_with_the_file_and_the_fix(tmp_path):
    text = '<?xml version="1.0" encoding="ISO-8859-1"?>\n' + XML.format("<!-- caf\u00e9 -->")
    (tmp_path / "old.xml").write_bytes(text.encode("latin-1"))
    with pytest.raises(InputError, match=r"old.xml:\d+: .*save it as UTF-8"):
        read_document(tmp_path / "old.xml")


def test_nothing_is_fetched_or_expanded(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("hidden")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/x"
        body = XML.format('<prov:entity prov:id="ex:&x;"/>')
        for doctype in (
            '[<!ENTITY x "inner">]',
            f'[<!ENTITY x SYSTEM "{secret.as_uri()}">]',
            f'SYSTEM "{url}"',
        ):
            with pytest.raises(InputError, match="DOCTYPE"):
                parse(f"<!-- {'pad ' * 3000} --><!DOCTYPE d {doctype}>{body}")
        for content in (
            {"@context": url},
            {"@context": [{"ex": "urn:x:"}, [url]]},
            {"@context": {"@import": url}},
            {"@context": {"term": {"@id": "urn:x:t", "@context": url}}},
            [{"@id": "urn:x:e", "urn:x:p": {"@context": secret.as_uri()}}],
        ):
            with pytest.raises(InputError, match="never fetched"):
                parse(json.dumps(content))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "is empty"),
        ("document\nentity(ex:e)\nendDocument", "PROV-N: line 2"),
        ('{"entity": {}, "entity": {}}', "appears twice"),
        ('{"a":' * 100_000, "nested too deeply"),
        ('<html lang="en"></html>', "root element"),
        ("<urn:a> <urn:b> <urn:c> .", "no term of the PROV namespace"),
        (TURTLE + ':a prov:used "a file" .', "needs an IRI"),
    ],
    ids=lambda value: value[:20],
)
def test_says_why_a_document_cannot_be_read(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


@given(st.data())
def test_a_damaged_document_is_read_or_refused(provn, every_format, data):
    whole = provn("entity(ex:e) used(ex:u; ex:a, ex:e, 2020-01-01T00:00:00) hadMember(ex:c, ex:e)")
    # Not Turtle as the library writes it, whose order changes from run to run.
    forms = every_format(whole) | {"provn": whole, "turtle": TURTLE + ":a prov:used [ a :b ] ."}
    text = forms[data.draw(st.sampled_from(sorted(forms)))]
    cut = data.draw(st.integers(0, len(text)))
    text = text[:cut] + data.draw(st.text('"<>{}[](),;:-_ 1', max_size=3)) + text[cut + 2 :]
    with contextlib.suppress(InputError):
        assert isinstance(validate(parse(text)), list)


@given(st.text("ab1-._/#:%=,(\u00e9", max_size=8), st.text("ab1-._/#:", max_size=8))
def test_any_name_can_be_written(first, second):
    edge = Edge("derivation", f"urn:x:{first}", f"urn:y:{second}")
    assert edges(parse(write_provn([edge], {"ex": "urn:x:", "ns2": "urn:z:"}))) == {edge}
