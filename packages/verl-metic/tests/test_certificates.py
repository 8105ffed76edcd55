import base64
import hashlib
import json
from pathlib import Path

import pytest

from magnon_verl.core import InfrastructureError
from magnon_verl.core.cli.main import main
from magnon_verl.metic.certificates import envelope, keys
from magnon_verl.metic.certificates.statement import Subject
from magnon_verl.metic.toolchain import assemble

SOURCE = b"\xef\xbb\xbf// \xc3\xa9\r\nvoid f(unsigned *p, unsigned x) { p[1] = 5 * x; }\r\n"
RIGHT = "f: lea (%rsi,%rsi,4), %eax; mov %eax, 4(%rdi); ret"
WRONG = RIGHT.replace(",4)", ",2)")
CERTIFY = ("certify", "f.c", "f.s", "-f", "f", "--buffer", "p=2", "-o", "out")


@pytest.fixture
def metic(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    Path("f.c").write_bytes(SOURCE)
    Path("f.s").write_text(RIGHT)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(["metic", *arguments])
        return stopped.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def issued(metic):
    assert metic(*CERTIFY) == (0, "out/certificate.json\n")
    return [Path("out", name).read_bytes() for name in ("certificate.json", "source.c", "binary.o")]


def test_a_certificate_binds_the_files_and_verifies(metic, issued):
    status, output = metic("verify", "out", "--source", "f.c")
    statement = json.loads(output)
    assert (status, statement["_type"]) == (0, "https://in-toto.io/Statement/v1")
    digests = [subject["digest"]["sha256"] for subject in statement["subject"]]
    assert digests == [hashlib.sha256(part).hexdigest() for part in (SOURCE, issued[2])]
    assert statement["predicate"]["bounds"]["buffers"] == {"p": 8}
    assert {"bitwuzla", "pypcode", "gcc and binutils"} <= statement["predicate"]["tools"].keys()
    assert keys.own_key().stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("part", range(3))
def test_any_changed_byte_is_refused(issued, part):
    key = keys.load_public_key(None)
    for at in range(len(issued[part])):
        changed = [bytearray(content) for content in issued]
        changed[part][at] ^= 1
        with pytest.raises(envelope.Refused):
            envelope.verify(*map(bytes, changed), key)


def test_a_changed_statement_is_refused_by_the_command(metic, issued):
    sealed = json.loads(issued[0])
    payload = base64.b64decode(sealed["payload"]).replace(b'"p":8', b'"p":9')
    sealed["payload"] = base64.b64encode(payload).decode()
    Path("out/certificate.json").write_text(json.dumps(sealed))
    status, output = metic("verify", "out")
    assert (status, "statement was changed" in output) == (1, True)


def test_a_good_signature_does_not_stand_in_for_the_proof(issued):
    signer, wrong = keys.load_signer(None), assemble(WRONG, "f")
    true = envelope.unseal(issued[0], signer.public_key)
    lie = true.model_copy(update={"subject": (true.subject[0], Subject.of("binary.o", wrong))})
    with pytest.raises(envelope.Refused, match=r"p\[1\] is"):
        envelope.verify(envelope.sign(lie, signer), SOURCE, wrong, signer.public_key)
    bold = true.model_copy(
        update={"predicate": true.predicate.model_copy(update={"assumptions": ()})}
    )
    with pytest.raises(envelope.Refused, match="assumptions"):
        envelope.verify(envelope.sign(bold, signer), *issued[1:], signer.public_key)


def test_only_the_named_key_is_trusted(metic):
    assert metic("keygen", "a.key") == (0, "a.key.pub\n")
    assert metic("keygen", "a.key")[0] == 2
    metic("keygen", "b.key")
    Path("f.s").write_bytes(assemble(RIGHT, "f"))
    assert metic(*CERTIFY, "--key", "a.key")[0] == 0
    assert metic("verify", "out/certificate.json", "--key", "a.key.pub")[0] == 0
    assert metic("verify", "out", "--key", "b.key.pub")[0] == 1
    assert metic("verify", "out")[0] == 2


@pytest.mark.parametrize(
    ("file", "content", "status", "words"),
    [
        ("f.s", WRONG.encode(), 1, "No certificate (mismatch)"),
        ("f.s", b"f: frob", 2, "f.s:1"),
        ("f.s", b"\x7fELF and no more", 2, "ELF"),
        ("f.c", b"", 2, "source"),
        ("f.c", b"void f(float *p) { *p = 0; }", 2, "floating point"),
        ("out", b"", 2, "exists already"),
    ],
)
def test_bad_input_leaves_no_certificate(metic, file, content, status, words):
    Path(file).write_bytes(content)
    code, output = metic(*CERTIFY)
    assert (code, words in output) == (status, True), output
    assert not Path("out").is_dir()


def test_a_reward_keeps_one_certificate_for_each_distinct_pass(metic, prepare):
    verifier = prepare(SOURCE.decode("utf-8-sig"), {"certificates": "kept"}, buffers={"p": 2})
    verdicts = [verifier.judge(answer, 10) for answer in (RIGHT, WRONG, RIGHT + " # again")]
    (folder,) = Path("kept").resolve().iterdir()
    assert [v.details.get("certificate") for v in verdicts] == [str(folder), None, str(folder)]
    assert metic("verify", str(folder))[0] == 0
    with pytest.raises(InfrastructureError, match="Cannot keep"):
        prepare(SOURCE.decode("utf-8-sig"), {"certificates": "f.c/kept"}, buffers={"p": 2})
