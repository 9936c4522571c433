#!/usr/bin/env python3
"""A replicated key-value store with a flaw, for the tutorial.

Node 1 is the primary. It keeps each write, copies it to the backups, and then acknowledges it.
"""

import argparse
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--id", type=int, required=True, help="this node's place in --nodes, from 1")
parser.add_argument("--nodes", required=True, help="host:port of every node, with commas")
parser.add_argument("--reads", choices=["local", "primary"], default="local")
options = parser.parse_args()
nodes: list[str] = options.nodes.split(",")
data: dict[str, bytes] = {}


def ask(node: str, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
    """Sends one request to another node."""
    request = urllib.request.Request(f"http://{node}{path}", body, method=method)
    try:
        with urllib.request.urlopen(request, timeout=0.3) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
    except OSError:
        return 504, b"no answer"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if options.reads == "primary" and options.id != 1:
            self.answer(*ask(nodes[0], "GET", self.path))
        else:
            self.answer(*((200, data[self.path]) if self.path in data else (404, b"")))

    def do_PUT(self) -> None:
        value = self.body()
        if options.id != 1:
            self.answer(421, nodes[0].encode())
            return
        data[self.path] = value
        for backup in nodes[1:]:
            ask(backup, "POST", self.path, value)
        self.answer(200, b"")

    def do_POST(self) -> None:
        data[self.path] = self.body()
        self.answer(200, b"")

    def body(self) -> bytes:
        return self.rfile.read(int(self.headers["Content-Length"]))

    def answer(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


host, port = nodes[options.id - 1].split(":")
ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer((host, int(port)), Handler).serve_forever()
