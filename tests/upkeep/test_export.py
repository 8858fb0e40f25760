"""`okstra export`, against a receiver on the loopback address that decodes real OTLP."""

import gzip
import shutil
import socket
import ssl
import subprocess
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import psutil
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp

from tests.support import agent, held, job, recording, wait_until

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
PROTOBUF = "application/x-protobuf"


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reply = (200, PROTOBUF, b"")
        self.requests, self.spans, self.tls = [], [], None

    def get_request(self):
        connection, address = super().get_request()
        if self.tls:
            connection = self.tls.wrap_socket(connection, server_side=True)
        return connection, address

    def named(self, name):
        return [span for span in self.spans if span.name == name]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        [group] = otlp.ExportTraceServiceRequest.FromString(body).resource_spans
        self.server.requests.append(
            SimpleNamespace(path=self.path, headers=self.headers, body=body, group=group)
        )
        self.server.spans += group.scope_spans[0].spans
        status, kind, answer = self.server.reply
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def receiver(project):
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        project.env[ENDPOINT] = server.url
        yield server
        server.shutdown()


def attributes(owner):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in owner.attributes}


def nanoseconds(event):
    return round(datetime.fromisoformat(event["ts"]).timestamp() * 1000) * 10**6


def test_a_run_is_one_trace_with_real_times_and_nothing_private(project, receiver):
    project.install("claude", f"cat {recording('claude', 'ok')}")
    jobs = [
        agent("ann", "claude", model="opus", prompt="private prompt", env={"K": "private value"}),
        job("bad", "echo private output; exit 3", retries=1, round=2),
    ]
    project.dispatch(jobs)
    project.env |= {
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20abc",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_SERVICE_NAME": "nightly",
        "OTEL_RESOURCE_ATTRIBUTES": "team=core",
    }

    done = project.okstra("export", "--json")

    [request], spans = receiver.requests, list(receiver.spans)
    names = {span.span_id: span.name for span in spans}
    assert [(span.name, names.get(span.parent_span_id)) for span in spans] == [
        ("invoke_agent ann", "round 1"),
        ("round 1", "invoke_workflow dispatch"),
        ("execute_tool bad", "round 2"),
        ("execute_tool bad", "round 2"),
        ("round 2", "invoke_workflow dispatch"),
        ("invoke_workflow dispatch", None),
    ]
    assert (done.code, done.json["spans"], len(names)) == (0, 6, 6)
    assert {span.trace_id.hex() for span in spans} == {done.json["traceId"]}
    assert (request.path, request.headers["authorization"]) == ("/v1/traces", "Bearer abc")
    resource = attributes(request.group.resource)
    assert (resource["service.name"], resource["team"]) == ("nightly", "core")
    ann, _, bad, *_, run = spans
    assert ann.start_time_unix_nano == nanoseconds(project.events("attempt.started")[0])
    assert ann.end_time_unix_nano == nanoseconds(project.events("attempt.ended")[0])
    assert run.end_time_unix_nano == nanoseconds(project.events()[-1])
    assert attributes(ann).items() >= {
        ("gen_ai.provider.name", "anthropic"),
        ("gen_ai.request.model", "opus"),
        ("gen_ai.usage.input_tokens", 550),
        ("gen_ai.usage.cache_read.input_tokens", 400),
        ("gen_ai.usage.output_tokens", 20),
    }
    assert (ann.status.code, bad.status.code, run.status.code) == (0, 2, 2)
    assert attributes(bad)["error.type"] == "exit-nonzero"
    assert "private output" in project.journal.read_text()
    assert b"private" not in request.body

    assert project.okstra("export").code == 0
    assert receiver.spans[6:] == spans


def test_follow_sends_each_span_once_as_it_ends(project, receiver):
    project.dispatch([job("quick", "true"), job("slow", held("slow"))], "--detach")
    following = project.start("export", "--follow", "--json")
    wait_until(lambda: receiver.spans)
    assert [span.name for span in receiver.spans] == ["execute_tool quick"]

    project.release("slow")

    done = project.finish(following)
    assert (done.code, done.json["status"], done.json["spans"]) == (0, "completed", 4)
    assert len({span.span_id for span in receiver.spans}) == len(receiver.spans) == 4


def test_what_a_kill_has_cut_off_is_the_same_span_after_a_resume(project, receiver):
    run = project.dispatch([job("w", held("w"))], "--detach").json
    project.process("w")
    assert "The run goes on" in project.okstra("export").stdout
    following = project.start("export", "--follow", "--json")
    psutil.Process(run["supervisorPid"]).kill()
    assert project.finish(following).json["status"] == "interrupted"
    project.release("w")
    project.okstra("resume")

    project.okstra("export")

    cut_off, again, second = receiver.named("execute_tool w")
    assert cut_off == again
    assert attributes(cut_off)["error.type"] == "interrupted"
    assert second.parent_span_id == receiver.named("round 1")[-1].span_id != again.parent_span_id


def test_a_worker_inside_the_lead_is_a_child_of_the_run(project, receiver):
    project.okstra("worker", "start", "--worker", "me")
    project.okstra("cancel")

    project.okstra("export")

    worker, run = receiver.spans
    assert (worker.name, worker.parent_span_id) == ("invoke_agent me", run.span_id)


def test_an_item_is_not_sent_though_its_job_and_follow_up_are_named_after_it(project, receiver):
    project.install("claude", f"cat {recording('claude', 'ok')}")
    project.dispatch([agent("ask", "claude", prompt="{item}", forEach={"items": ["private"]})])
    worker = project.events("attempt.started")[0]["workerId"]
    assert project.okstra("send", worker, "Go on").code == 0

    project.okstra("export")

    ids = [attributes(span)["okstra.worker.id"] for span in receiver.named("invoke_agent ask")]
    assert ids == [worker.replace("private-", "")] * 2
    assert b"private" not in receiver.requests[0].body


@pytest.mark.parametrize("reply", [(200, "application/json", b'{"id": 1}'), (202, "", b"OK\n")])
def test_a_collector_may_accept_in_its_own_words(project, receiver, reply):
    project.dispatch([job("w", "true")])
    receiver.reply = reply

    assert project.okstra("export", "--json").json["spans"] == 3


def test_a_query_in_the_endpoint_stays_whole_and_is_not_shown(project, receiver):
    project.dispatch([job("w", "true")])
    project.env[ENDPOINT] += "/otlp/?key=abc"

    done = project.okstra("export", "--json")

    assert [request.path for request in receiver.requests] == ["/otlp/v1/traces?key=abc"]
    assert done.json["endpoint"] == f"{receiver.url}/otlp/v1/traces"


@pytest.mark.parametrize("value", ["abc%E2%80%9D", "abc%0Adef"])
def test_a_header_that_cannot_be_sent_is_named_as_the_cause(project, receiver, value):
    project.dispatch([job("w", "true")])
    project.env["OTEL_EXPORTER_OTLP_HEADERS"] = f"authorization={value}"

    done = project.okstra("export")

    assert (done.code, receiver.requests) == (1, [])
    assert "does not allow. Check OTEL_EXPORTER_OTLP_HEADERS" in done.stderr
    assert "abc" not in done.stderr


def test_no_span_of_a_big_run_is_dropped(project, receiver):
    project.dispatch([job(f"w{n}", ["true"]) for n in range(600)])

    assert project.okstra("export").code == 0
    assert (len(receiver.requests), len({span.span_id for span in receiver.spans})) == (2, 602)


REJECTED = otlp.ExportTraceServiceResponse(
    partial_success={"rejected_spans": 1, "error_message": "too old"}
).SerializeToString()


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((401, PROTOBUF, b""), "HTTP 401 Unauthorized. Check OTEL_EXPORTER_OTLP_HEADERS"),
        ((503, PROTOBUF, b""), "HTTP 503"),
        ((302, PROTOBUF, b""), "HTTP 302"),
        ((200, PROTOBUF, REJECTED), "rejected 1 span: too old"),
        ((200, "application/json", b'{"partialSuccess": {"rejectedSpans": "2"}}'), "rejected 2"),
        ((200, "text/plain", b"no such route"), "not OTLP"),
        ((200, "text/html", b"<p>Log in"), "a web page"),
    ],
)
def test_a_collector_that_refuses_fails_the_export(project, receiver, reply, cause):
    project.dispatch([job("w", "true")])
    receiver.reply, project.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = reply, "700"

    done = project.okstra("export", "--json")

    assert (done.code, done.json["ok"]) == (1, False)
    assert cause in done.stderr


@pytest.mark.parametrize(("listens", "cause"), [(False, "refused"), (True, "timed out")])
def test_so_does_one_that_is_down_or_silent(project, listens, cause):
    project.dispatch([job("w", "true")])
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listens:
            ours.listen()
        project.env[ENDPOINT] = f"http://me:private@127.0.0.1:{ours.getsockname()[1]}"
        project.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "300"

        done = project.okstra("export")

    assert (done.code, cause in done.stderr, "private" in done.stderr) == (1, True, False)


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", '"grpc" is not supported'),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json", "is not supported"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s", "expected milliseconds"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer private", "expected NAME=VALUE"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "/v1/traces", "expected a URL"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team", "cannot be read"),
        ("OTEL_SDK_DISABLED", "true", "nothing was sent"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(project, receiver, variable, value, message):
    project.dispatch([job("w", "true")])

    done = project.okstra("export", env=project.env | {variable: value})

    assert (done.code, receiver.requests) == (2, [])
    assert message in done.stderr
    assert "private" not in done.stderr


def self_signed(folder, name):
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    kind = ["-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", "-x509", *kind, *names], check=True, capture_output=True)
    return str(certificate), str(key)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_trusts_the_certificate_that_is_named_and_no_other(project, receiver):
    project.dispatch([job("w", "true")])
    (server, server_key), (client, key) = (self_signed(project.home, name) for name in "sc")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client)
    context.load_cert_chain(server, server_key)
    context.verify_mode = ssl.CERT_REQUIRED
    receiver.tls = context
    project.env |= {ENDPOINT: receiver.url.replace("http", "https"), "REQUESTS_CA_BUNDLE": client}

    def export(**files):
        named = {f"OTEL_EXPORTER_OTLP_{name}": path for name, path in files.items()}
        return project.okstra("export", env=project.env | named)

    untrusted = export()
    assert (untrusted.code, "Check OTEL_EXPORTER_OTLP_CERTIFICATE" in untrusted.stderr) == (1, True)
    for files in (
        {"CERTIFICATE": "missing.pem"},
        {"CLIENT_KEY": key},
        {"CLIENT_CERTIFICATE": client, "CLIENT_KEY": server_key},
    ):
        refused = export(**files)
        assert (refused.code, all(name in refused.stderr for name in files)) == (2, True)
    assert receiver.spans == []

    done = export(CERTIFICATE=server, CLIENT_CERTIFICATE=client, CLIENT_KEY=key)

    assert (done.code, len(receiver.spans)) == (0, 3)


@pytest.mark.real_exec
def test_without_the_extra_it_says_what_to_install(project):
    project.write("hidden/sitecustomize.py", "import sys; sys.modules['opentelemetry'] = None")

    done = project.okstra("export", env=project.env | {"PYTHONPATH": "hidden"})

    assert (done.code, "okstra[otel]" in done.stderr) == (2, True)
