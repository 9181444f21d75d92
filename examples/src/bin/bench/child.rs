//! Runs workloads in a new process, which reports in lines of JSON.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tile_kernel_examples::workloads::Outcome;

use crate::report::{Machine, Row};

/// The first argument of a child. The ids to run follow it.
pub const FLAG: &str = "--child";

const SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// The name and value of an environment variable.
pub type Variable<'a> = (&'a str, &'a OsStr);

#[derive(Serialize, Deserialize)]
pub enum Message {
    Machine(Machine),
    Row(Row),
    /// The next id is done with.
    Finished,
}

/// Tells the parent.
pub fn send(message: &Message) {
    println!("{}", serde_json::to_string(message).expect("a message has only string keys"));
}

/// Runs `ids` in a child. Fails if it dies or falls silent.
pub fn run(ids: &[&str], variables: &[Variable<'_>], mut receive: impl FnMut(Message)) -> Outcome {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(FLAG).args(ids).envs(variables.iter().copied());
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let output = BufReader::new(child.stdout.take().expect("it is piped"));
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|l| sender.send(l)));
    loop {
        match lines.recv_timeout(SILENCE_LIMIT) {
            Ok(line) => {
                serde_json::from_str(&line).map_or_else(|_| println!("{line}"), &mut receive)
            }
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                child.kill()?;
                child.wait()?;
                return Err(format!("no progress for {SILENCE_LIMIT:?}").into());
            }
        }
    }
    let status = child.wait()?;
    if status.success() { Ok(()) } else { Err(format!("its process ended with {status}").into()) }
}
