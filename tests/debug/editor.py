"""Drives `ptxrun dap` with debugpy's client, and holds each message against the protocol's schema."""

import json
import os
import queue
import subprocess
from contextlib import contextmanager
from pathlib import Path

import jsonschema
from debugpy.common import messaging

SCHEMA = json.loads(next(Path(messaging.__file__).parents[1].rglob("debugProtocol.json")).read_text())
received = []


class RecordingStream(messaging.JsonIOStream):
    def read_json(self, decoder=None):
        received.append(super().read_json(decoder))
        return received[-1]


class Editor:
    def __init__(self, process):
        self.events, self.output, self.thread = queue.Queue(), "", None
        self.channel = messaging.JsonMessageChannel(RecordingStream.from_process(process), self)
        self.channel.start()

    def event(self, event):
        if event.event == "output":
            self.output += event.body["output"]
        else:
            self.events.put(event)

    def ask(self, command, **arguments):
        return self.channel.request(command, arguments)

    def refusal(self, command, **arguments):
        try:
            answer = self.ask(command, **arguments)
        except messaging.MessageHandlingError as error:
            return str(error)
        raise AssertionError(f"{command} is answered with {answer}")

    def expect(self, name):
        event = self.events.get()
        assert event.event == name, (event.event, event.body)
        return event.body

    def stops(self, reason):
        """Returns each frame's function and line."""
        stop = self.expect("stopped")
        assert stop["reason"] == reason, stop
        self.thread = stop["threadId"]
        self.frames = self.ask("stackTrace", threadId=self.thread)["stackFrames"]
        return [(frame["name"], frame["line"]) for frame in self.frames]

    def go(self, command, reason="step", **arguments):
        self.ask(command, threadId=self.thread, **arguments)
        return self.stops(reason)

    def scope(self, name, frame=0):
        scopes = self.ask("scopes", frameId=self.frames[frame]["id"])["scopes"]
        return next(scope for scope in scopes if scope["name"] == name)

    def children(self, parent):
        found = self.ask("variables", variablesReference=parent["variablesReference"])["variables"]
        return {variable["name"]: variable for variable in found}

    def evaluate(self, text):
        return self.ask("evaluate", expression=text, frameId=self.frames[0]["id"], context="repl")["result"]

    def ends(self, status):
        self.ask("continue", threadId=self.thread)
        assert self.expect("exited")["exitCode"] == status
        self.expect("terminated")


@contextmanager
def session(breakpoints=None, **configuration):
    process = subprocess.Popen([os.environ["PTXRUN"], "dap"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    editor = Editor(process)
    try:
        assert editor.ask("initialize", adapterID="ptxrun")["supportsStepBack"]
        editor.expect("initialized")
        editor.launch = editor.channel.send_request("launch", configuration)
        for path, wanted in (breakpoints or {}).items():
            editor.ask("setBreakpoints", source={"path": os.path.abspath(path)}, breakpoints=wanted)
        editor.ask("configurationDone")
        editor.launch.wait_for_response(raise_if_failed=False)
        yield editor
        editor.ask("disconnect")
        assert process.wait() == 0
    finally:
        process.kill()


with session({"flow.cu": [{"line": 8}]}, program="./flow", args=["short_circuit"]) as editor:
    assert editor.expect("breakpoint")["breakpoint"]["verified"]
    assert editor.stops("breakpoint") == [("short_circuit", 8)]
    assert editor.frames[0]["source"]["path"] == os.path.abspath("flow.cu")
    [thread] = editor.ask("threads")["threads"]
    assert thread["name"] == "block (0,0,0), warp 0, mask 0x00000db6"
    variables = editor.children(editor.scope("Locals"))
    assert variables["n"]["value"] == "12"
    lanes = {name: lane["value"] for name, lane in editor.children(variables["i"]).items()}
    assert lanes == {f"lane {i}": str(i) for i in range(12) if i % 3}
    assert editor.children(editor.scope("Lanes"))["picture"]["value"].startswith("w##w##w# #w##wwww")
    assert "20 < 12 is false" in editor.evaluate("why 20")

    assert editor.go("next") == [("short_circuit", 10)]
    assert editor.evaluate("data[1]") == "-1"
    assert editor.go("stepBack") == [("short_circuit", 8)]
    assert editor.evaluate("data[1]") == "1"
    assert editor.go("reverseContinue", "entry") == [("short_circuit", 5)]
    editor.go("continue", "breakpoint")

    # Lane 1 now negates the element that lane 0 has left alone.
    lanes = editor.children(editor.scope("Locals"))["i"]
    changed = editor.ask(
        "setVariable", variablesReference=lanes["variablesReference"], name="lane 1", value="31"
    )
    assert changed["value"] == "31"
    watch = editor.ask("dataBreakpointInfo", name="data[31]", frameId=editor.frames[0]["id"])
    editor.ask("setDataBreakpoints", breakpoints=[{"dataId": watch["dataId"]}])
    assert editor.go("continue", "data breakpoint") == [("short_circuit", 8)]
    assert "Did you mean `data`?" in editor.refusal("evaluate", expression="dta")
    assert "not implemented" in editor.refusal("restartFrame", frameId=1)
    editor.ends(0)
    assert "Old value = 31\nNew value = -31" in editor.output and editor.output.endswith("0 1 -2 -31\n")

with session(
    {"flow.cu": [{"line": 45, "condition": "x == 2"}]}, program="./flow", args=["divergent_call"]
) as editor:
    editor.expect("breakpoint")
    assert editor.stops("breakpoint") == [("square_twice", 45), ("divergent_call", 51)]
    assert editor.children(editor.scope("Locals", frame=1))["n"]["value"] == "4"
    assert editor.go("stepIn")[:2] == [("square", 37), ("square_twice", 45)]
    assert editor.go("stepOut")[0][0] == "square_twice"
    assert editor.go("stepOut") == [("divergent_call", 51)]
    editor.ends(0)

with session(file="deadlock.ptx", stopOnEntry=True) as editor:
    assert editor.stops("entry") == [("deadlock", 10)]
    assert editor.go("next", granularity="instruction") == [("deadlock", 11)]
    editor.ask("setExceptionBreakpoints", filters=["divergence"])
    assert editor.go("continue", "breakpoint") == [("deadlock", 13)] and editor.thread == 2
    assert editor.children(editor.scope("Registers"))["%late"]["value"] == "[0-7] false, [8-31] true"
    assert editor.go("continue", "exception") == [("deadlock", 14)] and editor.thread == 1
    assert [thread["id"] for thread in editor.ask("threads")["threads"]] == [1, 2]
    editor.thread = 2
    assert editor.go("stepBack") == [("deadlock", 17)]
    editor.go("continue", "exception")
    editor.ends(1)

with session(file="list.ptxcap", stopOnEntry=True) as editor:
    [(_, line)] = editor.stops("entry")
    source = editor.frames[0]["source"]
    text = editor.ask("source", source=source, sourceReference=source["sourceReference"])["content"]
    assert text.splitlines()[line - 1].split() == editor.evaluate("frame").splitlines()[1].split()[1:]
    editor.ends(0)

with session(program="./flow", args=["wait_for_host"]) as editor:
    editor.thread = editor.ask("threads")["threads"][0]["id"]
    editor.ask("pause", threadId=editor.thread)
    assert editor.expect("stopped")["reason"] in ["pause", "entry"]
    editor.ask("terminate")
    editor.expect("terminated")

with session(program="./absent") as editor:
    assert "cannot run ./absent" in str(editor.launch.response.body)

for message in received:
    name = message.get("event") or (message["command"] if message["success"] else "error")
    definition = name[0].upper() + name[1:] + message["type"].title()
    jsonschema.Draft4Validator({**SCHEMA, "$ref": f"#/definitions/{definition}"}).validate(message)
assert len(received) > 100
print("passed")
