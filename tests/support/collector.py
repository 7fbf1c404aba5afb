"""A collector of traces on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.waiting import eventually


def plain(value):
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [plain(each) for each in value.array_value.values]
        case "kvlist_value":
            return {each.key: plain(each.value) for each in value.kvlist_value.values}
    return kind and getattr(value, kind)


class Receiver(ThreadingHTTPServer):
    """An OTLP/HTTP receiver, which keeps what it accepts."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status, self.answers = 200, threading.Event()
        self.requests, self.spans = [], []
        self.answers.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.answers.set()
        self.shutdown()
        self.server_close()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def runs(self, count):
        eventually(lambda: len(self.named("invoke_agent main")) >= count)
        return self.named("invoke_agent main")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        if not self.server.answers.is_set():
            self.server.answers.wait()
            return
        (resource,) = ExportTraceServiceRequest.FromString(body).resource_spans
        if status == 200:
            self.server.spans += [self._read(span) for span in resource.scope_spans[0].spans]
        self.send_response(status)
        self.end_headers()

    def _read(self, span):
        ids = {"trace": span.trace_id.hex(), "id": span.span_id.hex(), "parent": span.parent_span_id.hex()}
        has = {each.key: plain(each.value) for each in span.attributes}
        return SimpleNamespace(**ids, name=span.name, has=has, raw=span)

    def log_message(self, *_):
        pass
