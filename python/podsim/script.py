"""The side of `podsim exec` that runs in the script's own process."""

import atexit
import json
import os
import sys
import traceback
from typing import Any

from podsim import places
from podsim.errors import BadInput, Refusal, script_failure
from podsim.launcher import SETTINGS_VARIABLE
from podsim.pod import FakePod


def uncaught_error(pod: FakePod) -> dict[str, Any] | None:
    """What ended the script, if an exception did."""
    exception = getattr(sys, "last_value", None)
    if exception is None:
        return None
    text = "".join(traceback.format_exception(exception))
    told = pod.last_failure
    if told is not None and told.message.partition("\n")[0] in text:
        return told.error
    message = "".join(traceback.format_exception_only(exception)).strip()
    place = places.raiser(exception.__traceback__)
    return script_failure(f"{place}: {message}" if place else message)


def close_pod(pod: FakePod, settings: dict[str, Any], opened_by: int) -> None:
    if os.getpid() != opened_by or not pod.was_seen:
        return
    name = os.path.basename(sys.argv[0])
    report = pod.report()
    record: dict[str, Any] = {
        "name": name,
        "answer": dict(report),
        "summary": f"{report}\n",
        "uncaught": uncaught_error(pod),
        "untold": None,
    }
    try:
        pod.check()
    except Refusal as refusal:
        record["untold"] = refusal.error
    try:
        if settings["trace"]:
            pod.save_trace(settings["trace"], name)
        if settings["html"]:
            failure = record["uncaught"] or record["untold"]
            pod.save_html(settings["html"], name, failure["message"] if failure else "")
    except BadInput as error:
        record["untold"] = record["untold"] or {"code": "UNKNOWN", "message": str(error)}
    with open(settings["records"], "ab", buffering=0) as records:
        records.write(json.dumps(record).encode() + b"\n")


def open_pod() -> None:
    """For the rest of the process."""
    settings = json.loads(os.environ[SETTINGS_VARIABLE])
    pod = FakePod(**settings["pod"]).__enter__()
    atexit.register(close_pod, pod, settings, os.getpid())
