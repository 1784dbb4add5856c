"""The token, Host and Origin checks, and the security headers."""

import psutil
import pytest

pytestmark = pytest.mark.xdist_group("app")


def test_server_listens_on_loopback_only(server):
    connections = psutil.Process(server.process.pid).net_connections()

    assert [tuple(item.laddr) for item in connections if item.status == "LISTEN"] == [("127.0.0.1", server.port)]


def test_token_becomes_cookie_and_leaves_address(server):
    with server.make_client() as client:
        response = client.get(server.url)

        assert (response.status_code, response.headers["location"]) == (303, "/")
        assert {"httponly", "samesite=strict"} <= set(response.headers["set-cookie"].lower().split("; "))
        assert server.token not in client.get("/").raise_for_status().text
    assert len(server.token) >= 43


@pytest.mark.parametrize("suffix", ["", "?token=", "?token=wrong", "?token=é"])
@pytest.mark.parametrize("cookie", [None, "wrong"])
def test_guard_refuses_every_page_without_token(server, study, suffix, cookie):
    with server.make_client(cookies={f"polyomic-{server.port}": cookie} if cookie else {}) as client:
        for path in ("/", "/static/app.js", f"{study.url}/files", f"{study.url}/results.zip", "/absent"):
            response = client.get(path + suffix)

            assert response.status_code == 403
            assert "set-cookie" not in response.headers
        assert client.post(f"{study.url}/delete{suffix}", headers={"Origin": server.origin}).status_code == 403
    assert study.directory.exists()


@pytest.mark.parametrize("host", ["other.test", "127.0.0.1.other.test", "localhost.test:80", "localhost@other.test"])
def test_guard_refuses_foreign_host_despite_token(server, host):
    assert server.client.get(server.url, headers={"Host": host, "Origin": f"http://{host}"}).status_code == 400


@pytest.mark.parametrize("origin", [None, "null", "http://other.test", "http://127.0.0.1:1", "http://127.0.0.1"])
def test_guard_refuses_post_from_other_origin_despite_cookie(server, study, origin):
    with server.make_client(cookies=server.client.cookies, headers={"Origin": origin} if origin else {}) as client:
        assert client.post(f"{study.url}/delete").status_code == 403
        assert client.get("/").status_code == (403 if origin else 200)
    assert study.directory.exists()


def test_guard_accepts_headers_of_tunnel_on_other_port(server):
    with server.make_client(headers={"Host": "localhost:9123", "Origin": "http://localhost:9123"}) as client:
        client.get(server.url)
        response = client.post("/studies", data={"name": "Through a tunnel"})

        assert response.headers["location"].startswith("/studies/")
        assert "Through a tunnel" in client.get("/").text


@pytest.mark.parametrize("path", ["/", "/absent", "/static/page.css"])
def test_responses_have_restrictive_policy(server, path):
    headers = server.client.get(path).headers

    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(
        headers["content-security-policy"].split("; ")
    )
    assert headers["x-content-type-options"] == "nosniff"


@pytest.mark.parametrize("path", ["/docs", "/redoc", "/openapi.json", "/static/..%2Fguards.py"])
def test_server_has_no_other_pages(server, path):
    assert server.client.get(path).status_code == 404
