"""Progress and colour, which are for a terminal only."""

import os
import subprocess

import pexpect

COMMAND, ESCAPE = os.environ["PTXRUN"], "\x1b["
SAXPY = os.environ["TESTS"] + "/../examples/saxpy.ptx"
LONG = [SAXPY, "--grid=2000000000,60000", "--block=1024", "--timeout=3", "--threads=1"]


def on_terminal(words, **variables):
    others = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    return pexpect.spawn(
        COMMAND, words, env={**others, "TERM": "xterm", **variables}, encoding="utf-8", timeout=100
    )


assert ESCAPE in on_terminal(["--help"]).read()
assert ESCAPE not in on_terminal(["--help"], NO_COLOR="1").read()
assert ESCAPE not in on_terminal([SAXPY]).read()

piped = subprocess.Popen([COMMAND, *LONG], stderr=subprocess.PIPE, text=True)
for words, line in [(LONG[:3], "running saxpy: block "), (["check", *LONG[:3]], "checking saxpy: block ")]:
    terminal = on_terminal(words)
    terminal.expect_exact(line)
    terminal.sendintr()
    terminal.expect(pexpect.EOF)
assert "a process ended while kernel saxpy ran" in terminal.before
assert piped.communicate()[1].startswith("error: kernel saxpy")
print("passed")
