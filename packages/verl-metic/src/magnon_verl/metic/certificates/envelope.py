"""Signs statements into DSSE envelopes, and checks them."""

import json

from pydantic import ValidationError
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import Error as SigningError
from securesystemslib.signer import Key, Signer

from magnon_verl.core import MagnonError, TaskError, explain
from magnon_verl.metic.certificates.statement import BINARY, SOURCE, Statement, Subject, state
from magnon_verl.metic.proof.reference import build_reference
from magnon_verl.metic.proof.refinement import Proof, prove
from magnon_verl.metic.task import AsmTask
from magnon_verl.metic.x86.image import BadObject, load

PAYLOAD_TYPE = "application/vnd.in-toto+json"


class Refused(MagnonError):
    """The certificate does not hold. The message says why."""


def sign(statement: Statement, signer: Signer) -> str:
    """The envelope, as JSON."""
    envelope = Envelope(statement.model_dump_json(by_alias=True).encode(), PAYLOAD_TYPE, {})
    envelope.sign(signer)
    return json.dumps(envelope.to_dict(), separators=(",", ":"))


def unseal(certificate: str | bytes, key: Key) -> Statement:
    """The statement that this key signed. Raises `Refused`."""
    try:
        envelope = Envelope.from_dict(json.loads(certificate))
    except json.JSONDecodeError as error:
        raise Refused(f"The certificate is not JSON: {error}.") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, SigningError):
        raise Refused("The certificate is not a DSSE envelope.") from None
    # Base64 decoders forgive some changes, such as in the last character's spare bits.
    if envelope.to_dict() != json.loads(certificate) or envelope.payload_type != PAYLOAD_TYPE:
        raise Refused("The envelope is not as it was issued.")
    try:
        envelope.verify([key], 1)
    except SigningError:
        raise Refused("The statement was changed, or signed with another key.") from None
    try:
        return Statement.model_validate_json(envelope.payload)
    except ValidationError as error:
        raise Refused(f"This release cannot read the statement: {explain(error)}.") from None


def verify(
    certificate: str | bytes, source: bytes, binary: bytes, key: Key, cpu_s: float = 60
) -> Statement:
    """Check the signature and the hashes, then prove it all again. Raises `Refused`."""
    statement = unseal(certificate, key)
    for subject in (Subject.of(SOURCE, source), Subject.of(BINARY, binary)):
        if subject not in statement.subject:
            raise Refused(f"The {subject.name.split('.')[0]} is not the one that was certified.")
    claim = statement.predicate
    try:
        task = AsmTask(
            source=source.decode(),
            function=claim.function,
            buffers=claim.stated_lengths,
            disjoint=claim.disjoint,
        )
        reference = build_reference(task)
        outcome = prove(reference, load(binary, task.function), cpu_s)
    except (ValueError, TaskError, BadObject) as error:
        raise Refused(f"The proof cannot be repeated. {error}") from None
    if not isinstance(outcome, Proof):
        raise Refused(f"The proof cannot be repeated. {outcome.message}")
    again = state(reference, binary, outcome).predicate
    for part in ("assumptions", "bounds", "reference_flags"):
        if getattr(again, part) != getattr(claim, part):
            raise Refused(f"The proof holds, but not with the `{part}` that the statement gives.")
    return statement
