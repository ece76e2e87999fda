"""Serves the web console's files."""

import posixpath
import re
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from litestar import Response, get
from litestar.exceptions import NotFoundException
from litestar.params import FromPath

from ..call import PUBLIC, Call

_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
_STYLE_IMPORT = re.compile(r'^@import "([^"]+)";$', re.MULTILINE)
_MODULE_IMPORT = re.compile(r'^import [^;]*"(\.[^"]+)";$', re.MULTILINE)


def _modules(texts: dict[str, str], first: str) -> list[str]:
    """Return the path of a module, and those of all that must load before it can run."""
    found = [first]
    for path in found:
        for name in _MODULE_IMPORT.findall(texts[path]):
            if (imported := posixpath.normpath(f"{path}/../{name}")) not in found:
                found.append(imported)
    return found


@cache
def _files() -> dict[str, tuple[bytes, str, str]]:
    """Return each file's content, media type and ETag by path. A request can name no other file."""
    folder = Path(str(files("runbus.console")))
    paths = (path for path in folder.rglob("*") if path.suffix in _MEDIA_TYPES)
    texts = {f"/{path.relative_to(folder)}": path.read_text("utf-8") for path in paths}
    # A browser gets the styles in one request, and asks for the first modules all at once.
    texts["/style.css"] = _STYLE_IMPORT.sub(lambda found: texts[f"/{found[1]}"], texts["/style.css"])
    links = (f'<link rel="modulepreload" href="console{path}" />' for path in _modules(texts, "/main.js"))
    texts["/index.html"] = texts["/index.html"].replace("</head>", "\n".join([*links, "</head>"]))
    return {
        path: (data := text.encode(), _MEDIA_TYPES[Path(path).suffix], f'"{sha256(data).hexdigest()[:20]}"')
        for path, text in texts.items()
    }


def _serve(request: Call, path: str) -> Response[bytes]:
    if path not in _files():
        raise NotFoundException
    content, media_type, tag = _files()[path]
    content, status = (b"", 304) if request.headers.get("if-none-match") == tag else (content, 200)
    return Response(content, media_type=media_type, status_code=status, headers=_HEADERS | {"ETag": tag})


@get("/", access=PUBLIC, include_in_schema=False)
async def console_page(request: Call) -> Response[bytes]:
    return _serve(request, "/index.html")


@get("/console/{name:path}", access=PUBLIC, include_in_schema=False)
async def console_file(request: Call, name: FromPath[str]) -> Response[bytes]:
    return _serve(request, name)
