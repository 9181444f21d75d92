//! Downloads from a server of the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::{fs, thread};

use tempfile::TempDir;

use crate::program::{minilm, outcome, refused};
use crate::toy::Toy;

/// Serves the toy as `toys/whole`; as `toys/private`, for a token; as `toys/cut`, with a byte of
/// its weights missing; and as `toys/silent`, by hanging up.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let path = request[0].split(' ').nth(1).unwrap();
            let (name, file) = path.split_once("/resolve/main/").unwrap();
            let has_token = request.iter().any(|line| line.ends_with(": Bearer sesame"));
            let (status, missing) = match name {
                "/toys/whole" => (200, 0),
                "/toys/private" => (if has_token { 200 } else { 401 }, 0),
                "/toys/cut" => (200, usize::from(file == "model.safetensors")),
                "/toys/silent" => continue,
                _ => (404, 0),
            };
            let body = &Toy::new().0[file];
            let length = body.len() + missing;
            let head = format!(
                "HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
            );
            stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        }
    });
    endpoint
}

fn by_name(name: &str, home: &TempDir) -> Command {
    let mut command = minilm(&["--model", name, "a b"]);
    command.env("HF_ENDPOINT", serve()).env("HF_HOME", home.path()).env("NO_PROXY", "*");
    command.env_remove("HF_TOKEN").env_remove("HF_HUB_OFFLINE");
    command
}

#[test]
fn a_model_is_downloaded_once() {
    let home = tempfile::tempdir().unwrap();
    refused(by_name("toys/whole", &home).env("HF_HUB_OFFLINE", "1"), "unset HF_HUB_OFFLINE");
    let expected = outcome(minilm(&["a b", "--model"]).arg(Toy::new().save().path())).unwrap();
    assert_eq!(outcome(&mut by_name("toys/whole", &home)).unwrap(), expected);
    assert_eq!(outcome(by_name("toys/whole", &home).env("HF_HUB_OFFLINE", "1")).unwrap(), expected);
}

#[test]
fn a_private_model_takes_a_token() {
    let home = tempfile::tempdir().unwrap();
    refused(&mut by_name("toys/private", &home), "set HF_TOKEN");
    outcome(by_name("toys/private", &home).env("HF_TOKEN", "sesame")).unwrap();
}

#[test]
fn a_failed_download_leaves_nothing() {
    let home = tempfile::tempdir().unwrap();
    refused(&mut by_name("toys/absent", &home), "status 404; check the name");
    refused(&mut by_name("toys/silent", &home), "check the network");
    refused(&mut by_name("toys/cut", &home), "check the network");
    assert_eq!(fs::read_dir(home.path().join("assets/tile-kernel")).unwrap().count(), 0);
}
