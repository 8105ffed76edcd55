import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT = "a" * 40
FILES = {"config.json": b"{}", "model.safetensors": b"weights", "onnx/model.json": b"{ }"}
FIND = """
import sys
from magnon_verl.core.trainer.launch.base_model import find_model
model = find_model(sys.argv[1], download=True)
print(model.revision, *sorted(file.name for file in model.path.iterdir()))
"""


class Hub(BaseHTTPRequestHandler):
    """The routes of a hub that has one commit of `acme/tiny`."""

    def do_GET(self):
        listing = [{"type": "file", "oid": "0", "size": len(FILES[n]), "path": n} for n in FILES]
        record = {"id": "acme/tiny", "sha": self.server.recorded}
        body = {
            "/api/models/acme/tiny/revision/main": json.dumps(record).encode(),
            f"/api/models/acme/tiny/tree/{COMMIT}": json.dumps(listing).encode(),
            **{f"/acme/tiny/resolve/{r}/{n}": FILES[n] for n in FILES for r in ("main", COMMIT)},
        }.get(self.path.partition("?")[0], b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", body[:20].hex())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()


def find(name, recorded, home):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.recorded = recorded
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        env = {"HF_ENDPOINT": address, "HF_HOME": str(home), "PATH": os.environ["PATH"]}
        try:
            command = [sys.executable, "-c", FIND, name]
            return subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        finally:
            server.shutdown()


@pytest.mark.parametrize("recorded", [COMMIT, "b" * 40], ids=["a hub", "a stale mirror"])
def test_a_model_is_pinned_to_the_commit_that_its_files_came_from(recorded, tmp_path):
    done = find("acme/tiny", recorded, tmp_path)
    assert done.stdout.split() == [COMMIT, "config.json", "model.safetensors"], done.stderr


def test_a_model_that_the_hub_lacks_is_named(tmp_path):
    done = find("acme/absent", COMMIT, tmp_path)
    assert "acme/absent is neither a folder nor a model that the hub will give" in done.stderr
