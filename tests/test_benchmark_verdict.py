"""An evaluation's two pass rates, on a real testbench that checks too little."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

RIGHT = "module top(input [15:0] a, output y); assign y = a[0]; endmodule"
ANSWERS = {
    "right": RIGHT,
    "wrong where the testbench does not look": RIGHT.replace("a[0]", "a[0] & ~a[15]"),
    "wrong": RIGHT.replace("a[0]", "~a[0]"),
    "no design": "I cannot.",
}
TESTBENCH = """module tb;
  reg [15:0] a; wire y; integer faults = 0;
  top dut(.a(a), .y(y));
  initial begin
    for (a = 0; a < 4; a = a + 1) #1 if (y !== a[0]) faults = faults + 1;
    $display("faults: %0d", faults);
  end
endmodule"""
TASK = {"top": "top", "reference": RIGHT, "testbench": TESTBENCH, "pass_pattern": "faults: 0"}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = f"```verilog\n{ANSWERS[request['messages'][-1]['content']]}\n```"
        choice = {"message": {"content": answer}, "finish_reason": "stop"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())


@pytest.fixture
def model_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_eval_and_its_report_give_the_testbenchs_own_pass_rate(cli, model_url, tmp_path):
    rewards = {"volterra.testbench": 0.9, "format": 0.1}
    rows = [{"id": name, "prompt": name, "reward": rewards, "task": TASK} for name in ANSWERS]
    (tasks := tmp_path / "tasks.json").write_text(json.dumps(rows))
    server = ("--base-url", model_url, "--model", "scripted")
    done = cli("eval", tasks, *server, "-o", tmp_path / "out", "--workers", 1, "--json")
    summary = json.loads(done.out)
    assert summary["pass_at_k"]["1"]["value"] == 1 / 4
    assert summary["benchmark_pass_at_k"]["1"]["value"] == 2 / 4
    cli("report", tmp_path / "out")
    assert "own pass@1" in (tmp_path / "out" / "report.html").read_text()
