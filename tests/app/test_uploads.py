import socket

import anyio
import httpx
import pytest
from starlette.datastructures import Headers

from polyomic.app.uploads import MAX_UPLOAD_BYTES, receive_files
from polyomic.exceptions import InputError
from tests.app.app_server import extract_text, wait_until

pytestmark = pytest.mark.xdist_group("app")

CONTENT_TYPE = "multipart/form-data; boundary=boundary"


def encode_part(name, content=b"a,b\n"):
    return b'--boundary\r\nContent-Disposition: form-data; name="files"; filename="%s"\r\n\r\n%s\r\n' % (name, content)


def list_staged_paths(server):
    return list((server.root / "studies" / ".app").glob(".polyomic-*"))


def open_upload(server, study, declared_bytes):
    """Return a connection to the server, on which the headers of an upload have been sent."""
    connection = socket.create_connection(("127.0.0.1", server.port))
    headers = {
        "Host": f"127.0.0.1:{server.port}",
        "Origin": server.origin,
        "Cookie": f"polyomic-{server.port}={server.token}",
        "Content-Type": CONTENT_TYPE,
        "Content-Length": declared_bytes,
    }
    lines = [f"POST {study.url}/uploads HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


@pytest.mark.parametrize(
    "name", [b"../x.csv", b"/x.csv", b"a/../../x.csv", b"..", b"a\\b.csv", b"a\x01.csv", b"x" * 300, b"valid.csv", None]
)
def test_upload_leaves_nothing_after_invalid_part(server, study, name):
    body = encode_part(b"valid.csv") + (b"" if name is None else encode_part(name) + b"--boundary--\r\n")

    response = server.client.post(f"{study.url}/uploads", content=body, headers={"Content-Type": CONTENT_TYPE})

    assert response.status_code == 400
    assert sorted(path.name for path in study.directory.iterdir()) == [".app", "study.toml"]
    assert list_staged_paths(server) == []


def test_upload_streams_to_disk_and_leaves_nothing_after_disconnect(server, study):
    with open_upload(server, study, 10**7) as connection:
        connection.sendall(encode_part(b"rna.csv", b"1," * 10**6))
        wait_until(lambda: [path for path in server.root.glob("studies/.app/.poly*/*/rna.csv") if path.stat().st_size])

    wait_until(lambda: not list_staged_paths(server))
    assert study.read_settings() == {}


def test_upload_refuses_declared_size_before_body(server, study):
    with open_upload(server, study, MAX_UPLOAD_BYTES + 1) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_receive_files_stops_at_limit_without_declared_size(tmp_path):
    async def iter_chunks():
        yield encode_part(b"rna.csv")
        while True:
            yield b"1," * 100

    with pytest.raises(InputError, match="at most"):
        anyio.run(receive_files, Headers({"content-type": CONTENT_TYPE}), iter_chunks(), tmp_path / "stage", 1000)
    assert (tmp_path / "stage" / "rna.csv").stat().st_size < 1000


def test_upload_keeps_names_as_text(server, cohort_files):
    name = "<img src=x onerror=alert(1)> $(é) '{{ 7 }}'.csv"
    study = server.create_study("<script>alert(1)</script>")
    study.upload({name: cohort_files["rna.csv"].replace(b"rna000", b"<i>rna000")})

    page = study.wait_for_page("files")

    assert name in extract_text(page)
    assert "<i>rna000" in extract_text(page)
    assert not any(tag in page + server.client.get("/").text for tag in ("<img", "<script>", "<i>"))


def test_form_route_refuses_files(study):
    request = httpx.Request("POST", "/", files={"name": ("rna.csv", b"a,b\n")})

    response = study.client.post(f"{study.url}/rename", content=request.read(), headers=request.headers)

    assert response.status_code == 400
