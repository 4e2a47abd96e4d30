"""The receiving end of a webhook, as in the Standard Webhooks specification."""

import base64
import hmac
import json
import time
from collections.abc import Mapping

from .errors import failure, invalid
from .gateway.http.wire import parse
from .models import Event


def verify_webhook(secret: str, body: bytes, headers: Mapping[str, str], *, tolerance: float = 300) -> Event:
    """Returns a delivery's event. `body` must be the bytes as they came.

    Raises PermissionError if the delivery is forged, or was signed more than `tolerance` seconds from now.
    """
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise invalid("That is not a webhook's secret.", "Give the one that `webhooks.create` returned.")
    given = {name.lower(): value.encode("utf-8", "replace") for name, value in headers.items()}
    id, timestamp, signatures = (given.get(f"webhook-{name}", b"") for name in ("id", "timestamp", "signature"))
    expected = b"v1," + base64.b64encode(hmac.digest(key, b".".join([id, timestamp, body]), "sha256"))
    if not any(hmac.compare_digest(expected, signature) for signature in signatures.split()):
        cure = "Check the secret, and pass the body before any parsing."
        raise failure("EACCES", "The delivery's signature is missing or wrong.", [cure])
    if not timestamp.isdigit() or abs(time.time() - int(timestamp)) > tolerance:
        raise failure("EACCES", "The delivery was not signed just now, so it may be a replay.", ["Check the clocks."])
    return parse(Event, json.loads(body))
