"""Types at `ptxrun debug` on a pseudo-terminal."""

import os

import pexpect

UP, CTRL_C, CTRL_D = "\x1b[A", "\x03", "\x04"


def start(arguments):
    variables = {**os.environ, "TERM": "xterm", "XDG_STATE_HOME": os.getcwd()}
    words = ["debug", *arguments.split()]
    terminal = pexpect.spawn(os.environ["PTXRUN"], words, env=variables, encoding="utf-8", timeout=100)
    terminal.expect_exact("(ptxrun) ")
    return terminal


def enter(keys, *answers):
    """Waits for the next prompt, since keys that come before it are not edited."""
    terminal.send(keys + "\r")
    for answer in [*answers, "(ptxrun) "]:
        terminal.expect_exact(answer)


def ends(status):
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == status


terminal = start("short_circuit.ptx")
enter("bre\tneg\t", "Breakpoint 1 at short_circuit.ptx:21")
enter("r", "mask 0x00000db6")
enter("rsi", "short_circuit.ptx:19")
enter("", "short_circuit.ptx:18")
enter("", "short_circuit.ptx:17")
enter("p %val\t + 100 * $la\t", "[11] 1111")
enter("info war\t", "* 0     0x00000fff")
enter(UP + UP, "[11] 1111")
enter("regoins", "Did you mean `regions`?")
enter("help why", "why LANE")
terminal.send("half a command" + CTRL_C)
terminal.expect_exact("\r\n")
terminal.expect_exact("(ptxrun) ")
enter("p 6 * 7", "= 42")
terminal.send(CTRL_D)
ends(0)

# History outlives a session. This kernel never ends.
terminal = start("-- ./flow wait_for_host")
enter("start", "in wait_for_host")
enter(UP + UP, "= 42")
terminal.send("continue\r")
# The kernel runs once the line has been read, and the terminal has left raw mode.
terminal.expect_exact("\x1b[?2004l")
while terminal.expect_exact(["Interrupted, block (0,0,0), warp 0", pexpect.TIMEOUT], timeout=2):
    terminal.send(CTRL_C)
terminal.expect_exact("(ptxrun) ")
enter("p words[1] > 0", "= true")
enter("reverse-continue", "No earlier stop in this launch.")
terminal.send("q\r")
ends(0)
print("passed")
