"""Random, expiring tokens, so that a URL never contains a slide's name, path or digest."""

import secrets
import threading
import time

TOKEN_TTL_SECONDS = 30 * 60


class TokenStore[Value]:
    """Maps tokens to values. Pages and routes use it from different threads."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[Value, float]] = {}
        self._lock = threading.Lock()

    def issue_token(self, value: Value, existing_token: str | None = None) -> str:
        """Return a new token, or renew `existing_token`, which must have been issued to the calling session."""
        token, now = existing_token or secrets.token_urlsafe(24), time.time()
        with self._lock:
            self._entries = {key: entry for key, entry in self._entries.items() if entry[1] > now}
            self._entries[token] = (value, now + TOKEN_TTL_SECONDS)
        return token

    def get_value(self, token: str) -> Value | None:
        """Return None for an unknown or expired token. A lookup does not renew it."""
        value, expiry_time = self._entries.get(token, (None, 0))
        return value if time.time() < expiry_time else None
