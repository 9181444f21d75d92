//! A server that plays Hugging Face, with the toy as every model.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::toy::Toy;

pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

#[derive(Clone, Copy, PartialEq)]
pub enum Habit {
    Honest,
    Absent,
    /// Wants the token `sesame`, also after the redirect with which it answers each request.
    Private,
    /// Never answers.
    Silent,
    /// Sends the weights in small parts, over more than three seconds.
    Slow,
    /// Sends half of the weights, and then nothing.
    Stalls,
    /// Sends half of the weights, and hangs up.
    Cuts,
    /// Announces the weights, and then refuses them.
    Refuses,
}

pub struct Hub {
    pub endpoint: String,
    /// The method and path of each request.
    pub requests: Arc<Mutex<Vec<String>>>,
}

impl Hub {
    pub fn serve(habit: Habit) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let log = log.clone();
                thread::spawn(move || answer(stream, habit, &log));
            }
        });
        Self { endpoint, requests }
    }
}

fn answer(mut stream: TcpStream, habit: Habit, log: &Mutex<Vec<String>>) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let Some([method, path, _]) =
        request.first().and_then(|line| <[_; 3]>::try_from(Vec::from_iter(line.split(' '))).ok())
    else {
        return Ok(());
    };
    log.lock().unwrap().push(format!("{method} {path}"));
    let file = path.split_once("/resolve/").unwrap().1.split_once('/').unwrap().1;
    let has_token = request.iter().any(|line| line.ends_with(": Bearer sesame"));
    let gets_weights = method == "GET" && file == "model.safetensors";

    let toy = Toy::new();
    let (status, location, body) = match habit {
        Habit::Silent => return stream.read(&mut [0]).map(drop),
        Habit::Absent => (404, String::new(), &[][..]),
        Habit::Private if !has_token => (401, String::new(), &[][..]),
        Habit::Private if !path.starts_with("/moved") => {
            (307, format!("Location: /moved{path}\r\n"), &[][..])
        }
        Habit::Refuses if gets_weights => (403, String::new(), &b"the link has expired"[..]),
        _ => (200, String::new(), &toy.0[file][..]),
    };
    write!(
        stream,
        "HTTP/1.1 {status} \r\nConnection: close\r\n{location}Content-Length: {}\r\n\
         ETag: \"{}\"\r\nX-Repo-Commit: {COMMIT}\r\n\r\n",
        body.len(),
        file.replace('/', "-"),
    )?;
    match habit {
        _ if method == "HEAD" => Ok(()),
        Habit::Slow if gets_weights => body.chunks(body.len().div_ceil(12)).try_for_each(|part| {
            thread::sleep(Duration::from_millis(300));
            stream.write_all(part)
        }),
        Habit::Cuts if gets_weights => stream.write_all(&body[..body.len() / 2]),
        Habit::Stalls if gets_weights => {
            stream.write_all(&body[..body.len() / 2])?;
            stream.read(&mut [0]).map(drop)
        }
        _ => stream.write_all(body),
    }
}
