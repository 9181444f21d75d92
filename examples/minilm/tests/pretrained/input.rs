//! Texts on standard input, and a reader of the output that leaves early.

use std::io::{self, Seek, Write};

use crate::program::{minilm, outcome};
use crate::toy::Toy;

fn embed(texts: &[&str], input: &[u8]) -> Result<String, String> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).and_then(|()| file.rewind()).unwrap();
    outcome(minilm(texts).arg("--model").arg(Toy::new().save().path()).stdin(file))
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn each_line_is_a_text_however_it_was_saved() {
    let expected = embed(&["a b", "", "b é"], b"").unwrap();
    assert_eq!(expected.lines().count(), 3);
    for end in ["\n", "\r\n", "\r"] {
        for last in ["", end] {
            let text = format!("a b{end}{end}b é{last}");
            let marked = format!("\u{feff}{text}");
            let wide = [u16::to_le_bytes, u16::to_be_bytes].map(|order| utf16(&marked, order));
            for input in [text.as_bytes(), marked.as_bytes(), &wide[0], &wide[1]] {
                assert_eq!(embed(&[], input).unwrap(), expected, "{input:?}");
            }
        }
    }
    assert_eq!(embed(&[], b"").unwrap(), "");
}

#[test]
fn bad_bytes_name_their_line_and_the_remedy() {
    for (input, cause) in [
        (&b"a\r\nb\rcaf\xe9\n"[..], "line 3 of the input is not valid UTF-8"),
        (b"a\n\xc3", "line 2 of the input is not valid UTF-8"),
        (b"\xff\xfea\0\n\0b", "line 2 of the input is not valid UTF-16LE"),
        (&utf16("a\nb\n", u16::to_le_bytes), "line 1 of the input has a NUL character"),
    ] {
        let complaint = embed(&[], input).unwrap_err();
        assert!(
            complaint.starts_with(&format!("error: {cause}; save the input as")),
            "{complaint}"
        );
    }
}

#[test]
fn a_closed_output_is_no_error() {
    let model = Toy::new().save();
    for arguments in [["a", "b"], ["a", "--help"]] {
        let closed = io::pipe().unwrap().1;
        let mut command = minilm(&arguments);
        let output = command.arg("--model").arg(model.path()).stdout(closed).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}
