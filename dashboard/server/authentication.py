"""OpenID Connect sign-in in front of every route. `st.login` would protect only the pages."""

import logging
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from authlib.integrations.starlette_client import OAuth
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from core.application.access import AuditAction, SubjectType, record_event
from core.application.context import Principal
from dashboard.server.request_guard import WEBSOCKET_POLICY_VIOLATION, build_message_page, reject_request
from dashboard.server.settings import attach_principal, get_server_context
from dashboard.server.sign_in_policy import Refusal, SignInPolicy

_SIGNED_OUT_MAX_AGE_SECONDS = 365 * 24 * 3600
_HEALTH_CHECK_PATH = "/_stcore/health"
_IDENTITY_CLAIM_HINT = 'Set identity_claim to a claim that users cannot edit: "oid" for Entra ID, otherwise "sub".'
_REFUSAL_MESSAGES = {
    Refusal.IDENTITY_MISSING: f"the provider did not send the claim that identity_claim names. {_IDENTITY_CLAIM_HINT}",
    Refusal.EMAIL_VERIFIED_MISSING: f"the provider sent email without email_verified. {_IDENTITY_CLAIM_HINT}",
    Refusal.EMAIL_NOT_VERIFIED: "email_verified is not true.",
    Refusal.NOT_ALLOWED: "the account is not in the allowed list, and neither it nor its groups have a role.",
    Refusal.GROUPS_MISSING: "the account has no role, and the provider sent none of the claims in group_claims. "
    'Add them to the ID token. Okta may also need extra_scopes = ["groups"].',
    Refusal.GROUP_OVERAGE: "the provider omitted the groups claim, because the user is in too many groups. "
    "In Entra ID, use app roles or send only the groups assigned to the application.",
}
_REFUSAL_PAGE_MESSAGE = (
    "This account is not on the list of users, or its address is not verified. "
    "An administrator can find the cause in the audit log."
)

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Session:
    principal: Principal
    expires_at: float


class SignInMiddleware:
    """Sessions are stored in memory, so signing out or restarting the server invalidates their cookies."""

    def __init__(self, app: ASGIApp, policy: SignInPolicy) -> None:
        self.app, self.policy = app, policy
        self.sessions: dict[str, Session] = {}
        self.uses_tls = policy.public_url.scheme == "https"
        # Browsers share a host's cookies between its ports.
        self.cookie_name = f"neoresponse_session_{policy.public_url.port}"
        self.signed_out_cookie_name = f"neoresponse_signed_out_{policy.public_url.port}"
        scope = " ".join(["openid", "email", "profile", *policy.extra_scopes])
        self.provider = OAuth().register(
            "provider",
            client_id=policy.client_id,
            client_secret=policy.client_secret.get_secret_value(),
            server_metadata_url=f"{str(policy.issuer).rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": scope, "code_challenge_method": "S256"},
        )
        handshake_middleware = Middleware(
            SessionMiddleware,
            secret_key=secrets.token_urlsafe(32),
            session_cookie=f"neoresponse_handshake_{policy.public_url.port}",
            max_age=900,
            https_only=self.uses_tls,
        )
        self.sign_in_app = Starlette(
            routes=[
                Route("/sign-in/start", self._redirect_to_provider),
                Route("/sign-in/callback", self._handle_callback),
                Route("/sign-in/out", self._sign_out),
            ],
            middleware=[handshake_middleware],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == _HEALTH_CHECK_PATH:
            return await self.app(scope, receive, send)
        if scope["path"].startswith("/sign-in/"):
            return await self.sign_in_app(scope, receive, send)

        token = HTTPConnection(scope).cookies.get(self.cookie_name, "")
        if not (principal := self._get_principal(token)):
            return await reject_request(_build_sign_in_page("Sign in to continue.", 401), scope, receive, send)

        async def receive_while_signed_in() -> Message:
            message = await receive()
            if message["type"] == "websocket.receive" and not self._get_principal(token):
                await send({"type": "websocket.close", "code": WEBSOCKET_POLICY_VIOLATION})
                return {"type": "websocket.disconnect", "code": WEBSOCKET_POLICY_VIOLATION}
            return message

        return await self.app(attach_principal(scope, principal), receive_while_signed_in, send)

    def _get_principal(self, token: str) -> Principal | None:
        session = self.sessions.get(token)
        return session.principal if session and time.time() < session.expires_at else None

    async def _redirect_to_provider(self, request: Request) -> Response:
        # The provider's session outlasts a sign-out here, and would admit the browser's next user without credentials.
        prompt = {"prompt": "login"} if self.signed_out_cookie_name in request.cookies else {}
        try:
            return await self.provider.authorize_redirect(request, f"{self.policy.origin}/sign-in/callback", **prompt)
        except Exception:
            _logger.exception("The identity provider did not respond")
            return _build_sign_in_page("The identity provider cannot be reached. Try again later.", 502)

    async def _handle_callback(self, request: Request) -> Response:
        try:
            # Authlib fills `userinfo` from the ID token after verifying its signature, issuer, audience and nonce.
            tokens = await self.provider.authorize_access_token(request)
            id_claims = tokens["userinfo"]
        except Exception:
            _logger.exception("Sign-in failed")
            return _build_sign_in_page("Sign-in did not complete. Try again.", 401)
        userinfo_claims = await self._fetch_userinfo(tokens) if self.policy.needs_userinfo(id_claims) else {}
        principal, refusal = self.policy.resolve_principal(id_claims, userinfo_claims)
        if refusal:
            _logger.warning(f"Sign-in refused: {_REFUSAL_MESSAGES[refusal]}")
            await _record_session_event(principal, AuditAction.REFUSE, refusal)
            return _build_sign_in_page(_REFUSAL_PAGE_MESSAGE, 403)
        if self.policy.has_group_overage(id_claims):
            _logger.warning(f"A user may lack a role: {_REFUSAL_MESSAGES[Refusal.GROUP_OVERAGE]}")

        await _record_session_event(principal, AuditAction.SIGN_IN)
        self.sessions = {token: session for token, session in self.sessions.items() if self._get_principal(token)}
        token = secrets.token_urlsafe(32)
        self.sessions[token] = Session(principal, time.time() + self.policy.session_hours * 3600)
        response = RedirectResponse("/", 303)
        response.set_cookie(self.cookie_name, token, httponly=True, samesite="lax", secure=self.uses_tls)
        response.delete_cookie(self.signed_out_cookie_name)
        return response

    async def _fetch_userinfo(self, tokens: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the UserInfo endpoint's claims, or none if it fails or its `sub` is not the ID token's."""
        try:
            if "userinfo_endpoint" not in await self.provider.load_server_metadata():
                return {}
            claims: Mapping[str, Any] = await self.provider.userinfo(token=tokens)
        except Exception as error:  # noqa: BLE001
            _logger.warning(f"The UserInfo request failed with {type(error).__name__}.")
            return {}
        # Authlib 1.10 raises on a mismatch, but the installed version is not pinned outside constraints.txt.
        return claims if claims.get("sub") == tokens["userinfo"]["sub"] else {}

    async def _sign_out(self, request: Request) -> Response:
        if session := self.sessions.pop(request.cookies.get(self.cookie_name, ""), None):
            await _record_session_event(session.principal, AuditAction.SIGN_OUT)
        response = _build_sign_in_page("You are signed out.", 200)
        response.delete_cookie(self.cookie_name)
        response.set_cookie(
            self.signed_out_cookie_name, "1", max_age=_SIGNED_OUT_MAX_AGE_SECONDS, httponly=True, secure=self.uses_tls
        )
        return response


def _build_sign_in_page(message: str, status_code: int) -> Response:
    return build_message_page(message, status_code, link_label="Sign in", link_path="/sign-in/start")


async def _record_session_event(principal: Principal, action: AuditAction, refusal: Refusal | None = None) -> None:
    context = replace(get_server_context(), principal=principal)
    await run_in_threadpool(record_event, context, action, SubjectType.SESSION, detail=refusal)
