"""A loopback mock of the OpenML endpoints that the `openml` client uses, with small generated tasks.

The formats follow the client's source, version 0.15.2.
"""

import gzip
import itertools
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import arff
import numpy as np
import xmltodict

API_KEY = "0123456789abcdef0123456789abcdef"
ROW_COUNT = 60
FOLD_COUNT = 2
TASK_TYPES = {1: "Supervised Classification", 2: "Supervised Regression", 3: "Learning Curve"}


class ApiError(Exception):
    """The arguments are OpenML's error code and message."""


def add_prefixes(value):
    if isinstance(value, list):
        return [add_prefixes(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key if key[0] in "@#" else f"oml:{key}": add_prefixes(item) for key, item in value.items()}


def format_xml(root, content):
    return xmltodict.unparse(add_prefixes({root: {"@xmlns:oml": "http://openml.org/openml", **content}}))


class MockServer(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.documents = {}  # by path
        self.evaluations = []
        self.flow_ids = {}  # by name
        self.uploaded_runs = []
        self.post_count = 0

    def add_data_set(self, data_id, qualities=None):
        description = {"id": data_id, "name": "generated", "version": 1, "format": "ARFF"}
        description["url"] = f"{self.url}/files/{data_id}.arff"
        self.documents[f"data/{data_id}"] = format_xml("data_set_description", description)
        if qualities:
            items = [{"name": name, "value": value} for name, value in qualities.items()]
            self.documents[f"data/qualities/{data_id}"] = format_xml("data_qualities", {"quality": items})

    def add_task(self, task_id, labels=None, measure=None, type_id=None):
        """Add a task and return its target, which depends on column x. Fold i % 2 tests row i."""
        x = np.random.default_rng(0).permutation(ROW_COUNT) / ROW_COUNT
        target = [labels[int(v > 0.5)] for v in x] if labels else (3 * x).tolist()
        attributes = [("x", "NUMERIC"), ("row", "NUMERIC"), ("color", ["red", "blue"])]
        attributes.append(("target", labels or "NUMERIC"))
        rows = [[x[i], i, ["red", "blue", None][i % 3], target[i]] for i in range(ROW_COUNT)]
        self.add_data_set(task_id)
        self.documents[f"files/{task_id}.arff"] = arff.dumps(
            {"relation": "data", "attributes": attributes, "data": rows}
        )
        features = [
            {"index": i, "name": name}
            | (
                {"data_type": "numeric"}
                if kind == "NUMERIC"
                else {"data_type": "nominal", "nominal_value": kind}
            )
            for i, (name, kind) in enumerate(attributes)
        ]
        self.documents[f"data/features/{task_id}"] = format_xml("data_features", {"feature": features})
        split_attributes = [
            ("type", ["TRAIN", "TEST"]),
            *((name, "NUMERIC") for name in ("rowid", "repeat", "fold")),
        ]
        split_rows = [
            ["TEST" if i % FOLD_COUNT == fold else "TRAIN", i, 0, fold]
            for fold, i in itertools.product(range(FOLD_COUNT), range(ROW_COUNT))
        ]
        self.documents[f"files/splits-{task_id}.arff"] = arff.dumps(
            {"relation": "splits", "attributes": split_attributes, "data": split_rows}
        )
        procedure = {
            "type": "crossvalidation",
            "data_splits_url": f"{self.url}/files/splits-{task_id}.arff",
            "parameter": [
                {"@name": "number_repeats", "#text": "1"},
                {"@name": "number_folds", "#text": str(FOLD_COUNT)},
            ],
        }
        inputs = [
            {"@name": "source_data", "data_set": {"data_set_id": task_id, "target_feature": "target"}},
            {"@name": "estimation_procedure", "estimation_procedure": procedure},
            {"@name": "evaluation_measures", "evaluation_measures": {"evaluation_measure": measure}},
        ]
        type_id = type_id or (1 if labels else 2)
        self.documents[f"task/{task_id}"] = format_xml(
            "task",
            {"task_id": task_id, "task_type_id": type_id, "task_type": TASK_TYPES[type_id], "input": inputs},
        )
        return target

    def add_evaluation(self, task_id, data_id, flow_id, setup_id, value, function="predictive_accuracy"):
        identifiers = {"task_id": task_id, "data_id": data_id, "flow_id": flow_id, "setup_id": setup_id}
        names = {"flow_name": f"flow{flow_id}(component)", "data_name": "generated", "function": function}
        upload = {"run_id": len(self.evaluations) + 1, "uploader": 1, "upload_time": "2020-01-01 00:00:00"}
        self.evaluations.append(identifiers | names | upload | {"value": value})

    def handle_get(self, path):
        if path in self.documents:
            return self.documents[path]
        if path.startswith("user/list"):
            return format_xml("users", {"user": {"id": 1, "username": "uploader"}})
        if path.startswith("data/qualities"):
            raise ApiError(362, "No qualities found")
        if not path.startswith("evaluation/list"):
            raise ApiError(151, "Unknown task")
        query = dict(itertools.batched(path.split("/")[2:], 2, strict=True))
        matches = [
            evaluation
            for evaluation in self.evaluations
            if evaluation["function"] == query["function"]
            and all(str(evaluation[f"{key}_id"]) in query[key].split(",") for key in ("task", "flow"))
        ][int(query["offset"]) :][: int(query["limit"])]
        if not matches:
            raise ApiError(542, "No results")
        return format_xml("evaluations", {"evaluation": matches})

    def handle_post(self, path, fields):
        self.post_count += 1
        if fields.get("api_key") != API_KEY:
            raise ApiError(103, f"Authentication failed for {fields.get('api_key')}")
        if path == "flow/exists":
            return format_xml("flow_exists", {"id": self.flow_ids.get(fields["name"], -1)})
        if path == "flow/":
            document = xmltodict.parse(fields["description"], force_list=["oml:component"])
            flow_id = self._register_flow(document["oml:flow"])
            self.documents[f"flow/{flow_id}"] = xmltodict.unparse(document)
            return format_xml("upload_flow", {"id": flow_id})
        self.uploaded_runs.append(fields)
        return format_xml("upload_run", {"run_id": 500 + len(self.uploaded_runs)})

    def _register_flow(self, flow):
        for component in flow.get("oml:component", []):
            self._register_flow(component["oml:flow"])
        flow["oml:id"] = self.flow_ids.setdefault(flow["oml:name"], 100 + len(self.flow_ids))
        flow["oml:upload_date"] = "2020-01-01T00:00:00"
        return flow["oml:id"]


class RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._respond(self.server.handle_get)

    def do_POST(self):
        body, content_type = (
            self.rfile.read(int(self.headers["Content-Length"])),
            self.headers["Content-Type"],
        )
        if content_type.startswith("multipart"):
            parts = (
                BytesParser().parsebytes(f"Content-Type: {content_type}\n\n".encode() + body).get_payload()
            )
            fields = {
                part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True).decode()
                for part in parts
            }
        else:
            fields = {name: values[0] for name, values in parse_qs(body.decode()).items()}
        self._respond(self.server.handle_post, fields)

    def _respond(self, handle, *arguments):
        try:
            status, text = (
                200,
                handle(urlsplit(self.path).path.removeprefix("/api/v1/xml").lstrip("/"), *arguments),
            )
        except ApiError as error:
            status, text = 412, format_xml("error", dict(zip(("code", "message"), error.args, strict=True)))
        self.send_response(status)
        self.send_header("Content-Type", "text/xml; charset=utf-8")
        self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.wfile.write(gzip.compress(text.encode()))

    def log_message(self, *arguments):
        """Keep the request lines, which contain the API key, out of the captured output."""
