//! The Debug Adapter Protocol's framing: a `Content-Length` header, an empty line, and JSON.

use std::io::{self, BufRead, Read, Write};

use ptxrun_debugger::Answer;
use serde_json::{Value, json};

/// Reads one message. Returns `None` at the end of the input.
pub fn read(input: &mut impl BufRead) -> io::Result<Option<Value>> {
    let mut length = None;
    loop {
        let mut line = String::new();
        if input.read_line(&mut line)? == 0 {
            return Ok(None);
        }
        match line.trim().split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("Content-Length") => {
                length = value.trim().parse().ok()
            }
            Some(_) => {}
            None => break,
        }
    }
    let length = length.ok_or_else(|| io::Error::other("a message has no Content-Length"))?;
    Ok(Some(serde_json::from_reader(input.take(length))?))
}

/// Sends messages to the editor through standard output.
#[derive(Default)]
pub struct Writer {
    /// The sequence number of the last message that was sent.
    sequence: u64,
}

impl Writer {
    pub fn event(&mut self, event: &str, body: Value) {
        self.send(json!({ "type": "event", "event": event, "body": body }));
    }

    /// Answers a request with a body, or with an error message.
    pub fn respond(&mut self, request: &Value, outcome: Answer<Value>) {
        let mut response = json!({
            "type": "response",
            "request_seq": request["seq"],
            "command": request["command"],
            "success": outcome.is_ok(),
        });
        match outcome {
            Ok(body) => response["body"] = body,
            Err(message) => {
                response["body"] = json!({});
                response["message"] = message.into();
            }
        }
        self.send(response);
    }

    fn send(&mut self, mut message: Value) {
        self.sequence += 1;
        message["seq"] = self.sequence.into();
        let text = message.to_string();
        let mut output = io::stdout().lock();
        // If the editor has gone, the end of its input ends the session.
        let _ = write!(output, "Content-Length: {}\r\n\r\n{text}", text.len())
            .and_then(|()| output.flush());
    }
}
