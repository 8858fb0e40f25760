"""Sending spans to a collector over OTLP, with the OpenTelemetry SDK of the extra `otel`.

Spans go straight to the SDK's exporter. Its batch processor would drop some of a big run, and
would hide a failure.
"""

import logging
import math
import os
import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from http.client import BadStatusLine
from logging.handlers import BufferingHandler
from typing import Any
from urllib.parse import urlsplit

import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from okstra.upkeep.spans import TraceSpan
from okstra.util.errors import BadInput, OkstraError
from okstra.util.text import one_line, pluralize, quoted
from okstra.util.version import VERSION

_PROTOCOL = "http/protobuf"
_DEFAULT_ENDPOINT = "http://localhost:4318"
_DEFAULT_TIMEOUT_SECONDS = 10
_LEAST_MILLISECONDS = 100
"""The standard has a timeout in milliseconds and Python's SDK in seconds, so its size decides."""
_LONGEST_TIMEOUT_SECONDS = 86_400
_SCOPE = InstrumentationScope("okstra", VERSION)
_NEXT_STEPS = {
    400: "See its log, and try without OTEL_EXPORTER_OTLP_COMPRESSION if that is set",
    401: "Check OTEL_EXPORTER_OTLP_HEADERS",
    403: "Check OTEL_EXPORTER_OTLP_HEADERS",
    429: "Export again later",
}


class Collector:
    """The collector that the `OTEL_*` variables name. Settings that cannot work are refused."""

    def __init__(self) -> None:
        _refuse_unsupported()
        url = _endpoint()
        parts = urlsplit(url)
        if parts.scheme == "https":
            _check_tls_files()
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        """Its URL without the parts that may hold a password or a token."""
        self.sent = 0
        self._session = _Session()
        with _refusing_ignored_settings():
            self._exporter = OTLPSpanExporter(url, timeout=_timeout(), session=self._session)
            ours = Resource.create({"service.name": "okstra", "service.version": VERSION})
            self._resource = ours.merge(OTELResourceDetector().detect())

    def send(self, spans: Sequence[TraceSpan]) -> None:
        """Send the spans in one request. Raises `OkstraError` unless all of them were accepted."""
        result = self._exporter.export([_for_sdk(span, self._resource) for span in spans])
        cause = _why_not_accepted(self._session.outcome)
        if cause or result is not SpanExportResult.SUCCESS:
            before = f". It had taken {pluralize(self.sent, 'span')}" if self.sent else ""
            raise OkstraError(
                f"the collector at {self.address} {cause or 'was not sent the spans'}{before}"
            )
        self.sent += len(spans)


class _Session(requests.Session):
    """A session that keeps how its last request went, as the exporter tells only yes or no."""

    outcome: requests.Response | Exception | None = None

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        # Left to itself, requests prefers $REQUESTS_CA_BUNDLE to the session's own certificate.
        options.setdefault("verify", self.verify)
        try:
            self.outcome = response = super().request(*arguments, **options)
        except Exception as error:
            self.outcome = error
            raise
        return response


def _setting(name: str) -> tuple[str, str]:
    """Return the variable that decides an exporter's setting, and its value."""
    for variable in (f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"):
        if value := os.environ.get(variable, "").strip():
            return variable, value
    return variable, ""


def _refuse_unsupported() -> None:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        raise BadInput("OTEL_SDK_DISABLED is true, so nothing was sent. Unset it to export")
    variable, protocol = _setting("PROTOCOL")
    if protocol.lower() not in ("", _PROTOCOL):
        raise BadInput(
            f"{variable}: the protocol {quoted(protocol)} is not supported. Set it to {_PROTOCOL}, "
            "and the endpoint to the collector's HTTP port, which is usually 4318"
        )


def _endpoint() -> str:
    variable, url = _setting("ENDPOINT")
    try:
        parts = urlsplit(url or _DEFAULT_ENDPOINT)
        if "_TRACES_" not in variable:
            parts = parts._replace(path=f"{parts.path.removesuffix('/')}/v1/traces")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.geturl()
    except ValueError:
        pass
    raise BadInput(f"{variable}: expected a URL such as {_DEFAULT_ENDPOINT}")


def _check_tls_files() -> None:
    """Refuse a file that cannot be loaded, which would later pass for a fault of the collector."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    variable, trusted = _setting("CERTIFICATE")
    if trusted and not os.path.isdir(trusted):
        with _loading(variable, f"a certificate from {quoted(trusted)}"):
            context.load_verify_locations(trusted)
    (variable, own), (key_variable, key) = _setting("CLIENT_CERTIFICATE"), _setting("CLIENT_KEY")
    if key and not own:
        raise BadInput(f"{key_variable} is set, so {variable} is needed too")
    if own:
        with _loading(f"{variable} and {key_variable}", "a certificate with its unencrypted key"):
            context.load_cert_chain(own, key or None, password="")  # It must never prompt.


@contextmanager
def _loading(variables: str, what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{variables}: cannot load {what}: {_described(error)}") from None


def _timeout() -> float:
    variable, text = _setting("TIMEOUT")
    if not text:
        return _DEFAULT_TIMEOUT_SECONDS
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise BadInput(f"{variable}: found {quoted(text)}, expected milliseconds, such as 10000")
    amount = float(text) or math.inf  # By the standard, 0 means no limit.
    return min(amount if amount < _LEAST_MILLISECONDS else amount / 1000, _LONGEST_TIMEOUT_SECONDS)


@contextmanager
def _refusing_ignored_settings() -> Iterator[None]:
    """Raise for a setting that the SDK cannot read, which it would only log.

    Its log is kept from the user, since it may quote a header's secret.
    """
    logger, warnings = logging.getLogger("opentelemetry"), BufferingHandler(capacity=2**20)
    warnings.setLevel(logging.WARNING)
    logger.propagate = False
    logger.addHandler(logging.NullHandler())
    logger.addHandler(warnings)
    try:
        yield
    finally:
        logger.removeHandler(warnings)
    for record in warnings.buffer:
        if "header" in str(record.msg).lower():
            raise BadInput(f"{_setting('HEADERS')[0]}: expected NAME=VALUE pairs between commas")
        raise BadInput(f"an OTEL_* variable cannot be read: {one_line(record.getMessage())}")


def _why_not_accepted(outcome: requests.Response | Exception | None) -> str | None:
    if outcome is None:
        return None
    if isinstance(outcome, requests.exceptions.InvalidHeader | UnicodeEncodeError):
        cause = "a header has a character that HTTP does not allow"
        return f"was sent nothing: {cause}. Check {_setting('HEADERS')[0]}"
    if isinstance(outcome, Exception):
        return _why_not_reached(outcome)
    status, kind = outcome.status_code, outcome.headers.get("content-type", "").lower()
    if not 200 <= status < 300:  # The exporter takes a redirect for a success.
        usual = "See its log" if status >= 500 else "Check OTEL_EXPORTER_OTLP_ENDPOINT"
        answer = one_line(f"HTTP {status} {outcome.reason}")
        return f"has refused the spans: {answer}. {_NEXT_STEPS.get(status, usual)}"
    if "html" in kind and outcome.content:
        return "has answered with a web page, not OTLP. Check OTEL_EXPORTER_OTLP_ENDPOINT"
    return _rejection_in(outcome.content, kind) if outcome.content else None


def _rejection_in(body: bytes, kind: str) -> str | None:
    """Say what an answer rejects. Some collectors answer protobuf in JSON, or with "OK"."""
    answer = ExportTraceServiceResponse()
    try:
        if "json" in kind:
            json_format.Parse(body, answer, ignore_unknown_fields=True)
        elif body.strip().upper() != b"OK":
            answer.ParseFromString(body)
    except (DecodeError, json_format.ParseError, UnicodeDecodeError):
        return "has given an answer that is not OTLP. Check OTEL_EXPORTER_OTLP_ENDPOINT"
    partial = answer.partial_success
    if not partial.rejected_spans:
        return None
    why = one_line(partial.error_message) or "it gave no reason"
    return f"has rejected {pluralize(partial.rejected_spans, 'span')}: {why}"


def _why_not_reached(error: BaseException) -> str:
    """Explain the innermost error, since the outer ones may quote the URL or a header."""
    if isinstance(error, requests.Timeout):
        return "cannot be reached: it timed out. Check OTEL_EXPORTER_OTLP_ENDPOINT"
    while inner := error.__cause__ or error.__context__ or _wrapped_in(error):
        error = inner
    cause, variable = _described(error), "ENDPOINT"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"is not trusted: {cause}. Check {_setting('CERTIFICATE')[0]}"
    if isinstance(error, ssl.SSLError) and "alert" in cause:
        variable = "CLIENT_CERTIFICATE"
    elif type(error) is BadStatusLine:
        cause = "that port does not speak HTTP, and may be the one for gRPC"
    return f"cannot be reached: {cause}. Check OTEL_EXPORTER_OTLP_{variable}"


def _wrapped_in(error: BaseException) -> BaseException | None:
    """Return the error that urllib3 has passed as an argument, where it has chained none."""
    return next((given for given in error.args if isinstance(given, BaseException)), None)


def _described(error: BaseException) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return one_line(error.verify_message.removesuffix("."))
    if isinstance(error, ssl.SSLError):  # Its own text names lines of OpenSSL's source.
        return one_line(re.sub(r"^\[.*?\] | \(_ssl.c:\d+\)$", "", str(error)))
    if isinstance(error, OSError) and not isinstance(error, requests.RequestException):
        return one_line(error.strerror or str(error))
    return type(error).__name__


def _for_sdk(span: TraceSpan, resource: Resource) -> ReadableSpan:
    def context(span_id: int) -> SpanContext:
        return SpanContext(span.trace_id, span_id, False, TraceFlags(TraceFlags.SAMPLED))

    attributes = span.attributes | {"error.type": span.error}
    return ReadableSpan(
        span.name,
        context(span.span_id),
        parent=context(span.parent_id) if span.parent_id else None,
        resource=resource,
        attributes={name: value for name, value in attributes.items() if value is not None},
        status=Status(StatusCode.ERROR, span.error) if span.error else Status(StatusCode.UNSET),
        start_time=_nanoseconds(span.started_at),
        end_time=_nanoseconds(span.ended_at),
        instrumentation_scope=_SCOPE,
    )


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1000) * 1_000_000
