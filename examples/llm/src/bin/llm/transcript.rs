//! Prints answers that grow side by side, one after the other.

use std::io::{self, Write, stdout};

/// The first unfinished answer streams, and each later one is held until its turn.
pub struct Transcript {
    answers: Vec<Answer>,
    current: usize,
}

#[derive(Clone, Default)]
struct Answer {
    held: String,
    is_finished: bool,
}

impl Transcript {
    pub fn new(answers: usize) -> Self {
        Self { answers: vec![Answer::default(); answers], current: 0 }
    }

    /// Adds to an answer. Each ends with a newline, and an empty line comes between two.
    pub fn add(&mut self, number: usize, text: &str, is_last: bool) -> io::Result<()> {
        self.answers[number].held += text;
        self.answers[number].is_finished = is_last;
        let mut out = stdout().lock();
        while let Some(answer) = self.answers.get_mut(self.current) {
            write!(out, "{}", std::mem::take(&mut answer.held))?;
            if !answer.is_finished {
                break;
            }
            self.current += 1;
            write!(out, "{}", if self.current < self.answers.len() { "\n\n" } else { "\n" })?;
        }
        out.flush()
    }
}
