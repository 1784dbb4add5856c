"""The app as a process on a free loopback port, with a client that has its cookie."""

import html
import re
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import suppress

import httpx
import psutil

#: Generous, since it only bounds a test that would otherwise hang.
TIMEOUT_SECONDS = 240
POLYOMIC_COMMAND = [sys.executable, "-c", "from polyomic.cli import app; app()"]


def wait_until(get_value):
    """Return the first true value of `get_value`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := get_value()):
        assert time.monotonic() < deadline, "The condition never became true."
        time.sleep(0.3)
    return value


def extract_text(page):
    """Return the text of a page's main element, with single spaces."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page.partition("<main")[2].partition(">")[2])).split())


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class AppServer:
    def __init__(self, root, environment=None):
        self.root = root
        self.environment = environment

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception_info):
        self.stop()

    def start(self, port=0):
        command = [*POLYOMIC_COMMAND, "app", self.root, "--port", str(port), "--no-browser"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=self.environment)
        self.url = self.process.stdout.readline().strip()
        self.origin, _, self.token = self.url.partition("/?token=")
        self.port = int(self.origin.rpartition(":")[2])
        self.client = self.make_client(headers={"Origin": self.origin})
        self.client.get(self.url)

    def stop(self, signal_number=signal.SIGTERM):
        self.client.close()
        with self.process:
            self.process.send_signal(signal_number)

    def make_client(self, **options):
        return httpx.Client(base_url=self.origin, trust_env=False, timeout=TIMEOUT_SECONDS, **options)

    def list_descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def create_study(self, name="Study"):
        return self.follow_to_study(self.client.post("/studies", data={"name": name}))

    def follow_to_study(self, response):
        assert response.status_code == 303, response.text
        return StudyClient(self, response.headers["location"].split("/")[2])


class StudyClient:
    def __init__(self, server, study_id):
        self.client = server.client
        self.url = f"/studies/{study_id}"
        self.directory = server.root.resolve() / "studies" / study_id

    def get(self, path, **options):
        return self.client.get(f"{self.url}/{path}", **options)

    def post(self, action, /, **data):
        return self.client.post(f"{self.url}/{action}", data=data)

    def upload(self, contents_by_name):
        return self.client.post(f"{self.url}/uploads", files=[("files", item) for item in contents_by_name.items()])

    def save_question(self, **values):
        """Submit the fields of `values` only."""
        assert self.post("question", fields=list(values), **values).status_code == 303

    def read_settings(self):
        return tomllib.loads((self.directory / "study.toml").read_text())

    def wait_for_page(self, step):
        """Return the HTML of `step`, once it waits for nothing."""

        def get_page():
            response = self.get(step)
            assert response.status_code == 200, response.text
            return "data-waiting" not in response.text and response.text

        return wait_until(get_page)
