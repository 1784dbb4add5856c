"""The checks of every request's host, origin and token, and the security headers of every response."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

#: Any port is accepted, since an SSH tunnel may forward another. Any other name may be a DNS rebinding.
_HOST_PATTERN = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::(\d{1,5}))?", re.ASCII)
_COMMON_POLICY = "default-src 'none'; base-uri 'none'; frame-ancestors 'none'"
#: A report has inline scripts. The sandbox gives them an origin of their own, without access to the app.
REPORT_POLICY = (
    f"{_COMMON_POLICY}; form-action 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data: blob:; sandbox allow-scripts allow-downloads allow-modals"
)
_DEFAULT_HEADERS = {
    "Content-Security-Policy": (
        f"{_COMMON_POLICY}; form-action 'self'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MISSING_TOKEN_TEXT = (
    "polyomic needs its access token. Open the address that `polyomic app` printed when it last started."
)


class GuardMiddleware:
    """An ASGI middleware that admits only the browser that has opened the address with `token`."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        response = None if scope["type"] == "lifespan" else self._check_request(Request(scope))
        await (response or self._app)(scope, receive, send_with_headers)

    def _check_request(self, request: Request) -> Response | None:
        """Return a refusal, or the redirect that sets the cookie, or None if `request` may pass."""
        host = request.headers.get("host", "")
        host_match = _HOST_PATTERN.fullmatch(host)
        if host_match is None:
            return PlainTextResponse("polyomic answers only at 127.0.0.1 or localhost.", 400)
        # Browsers send the cookie from pages on other local ports too, and an Origin with every POST.
        own_origin = f"http://{host}"
        if request.headers.get("origin", own_origin if request.method == "GET" else None) != own_origin:
            return PlainTextResponse("polyomic takes requests only from its own pages.", 403)
        # Cookies ignore the port, and two apps must not replace each other's.
        cookie_name = f"polyomic-{host_match[1] or 80}"
        has_cookie = self._is_token(request.cookies.get(cookie_name, ""))
        if "token" not in request.query_params:
            return None if has_cookie else PlainTextResponse(_MISSING_TOKEN_TEXT, 403)
        if not (has_cookie or self._is_token(request.query_params["token"])):
            return PlainTextResponse(_MISSING_TOKEN_TEXT, 403)
        response = RedirectResponse("/", 303)
        response.set_cookie(cookie_name, self._token, httponly=True, samesite="strict")
        return response

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), self._token.encode())
