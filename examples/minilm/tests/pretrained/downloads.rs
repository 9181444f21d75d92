//! Downloads from a server of the test's own.

use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::{TempDir, tempdir};

use crate::hub::{COMMIT, Habit, Hub};
use crate::program::{minilm, outcome, refused};
use crate::toy::Toy;

fn download(hub: &Hub, home: &TempDir) -> Command {
    let mut command = minilm(&["--model", "toys/toy", "a b"]);
    command.env("HF_ENDPOINT", &hub.endpoint).env("HF_HOME", home.path()).env("NO_PROXY", "*");
    for variable in [
        "HF_TOKEN",
        "HF_TOKEN_PATH",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN",
        "HF_HUB_OFFLINE",
        "HF_HUB_CACHE",
        "HUGGINGFACE_HUB_CACHE",
    ] {
        command.env_remove(variable);
    }
    command
}

#[track_caller]
fn gives_the_toy(command: &mut Command) {
    let expected = outcome(minilm(&["a b", "--model"]).arg(Toy::new().save().path())).unwrap();
    assert_eq!(outcome(command).unwrap(), expected);
}

/// What is in `home` is not taken for the model, and does not keep it from being downloaded.
#[track_caller]
fn recovers(home: &TempDir) {
    let hub = Hub::serve(Habit::Honest);
    refused(download(&hub, home).env("HF_HUB_OFFLINE", "1"), "unset HF_HUB_OFFLINE");
    gives_the_toy(&mut download(&hub, home));
}

#[test]
fn a_model_is_downloaded_once_into_the_usual_cache() {
    let (home, absent) = (tempdir().unwrap(), Hub::serve(Habit::Absent));
    recovers(&home);
    let snapshot = home.path().join("hub/models--toys--toy/snapshots").join(COMMIT);
    assert!(snapshot.join("1_Pooling/config.json").is_file());
    gives_the_toy(&mut download(&absent, &home));
    gives_the_toy(download(&absent, &home).env("HF_HUB_OFFLINE", "1"));
    assert!(absent.requests.lock().unwrap().is_empty());
}

#[test]
fn a_revision_is_looked_up_for_only_the_first_file() {
    for (name, revision) in [("toys/toy", "main"), ("toys/toy@v2", "v2")] {
        let (hub, home) = (Hub::serve(Habit::Honest), tempdir().unwrap());
        gives_the_toy(download(&hub, &home).args(["--model", name]));
        let requests = hub.requests.lock().unwrap();
        let unpinned =
            Vec::from_iter(requests.iter().filter(|line| !line.contains(COMMIT)).cloned());
        let first = |method| format!("{method} /toys/toy/resolve/{revision}/config.json");
        assert_eq!((unpinned, requests.len()), (["HEAD", "GET"].map(first).into(), 14));
    }
}

#[test]
fn a_token_follows_a_redirect_to_the_same_host() {
    let (hub, home) = (Hub::serve(Habit::Private), tempdir().unwrap());
    refused(&mut download(&hub, &home), "set HF_TOKEN");
    gives_the_toy(download(&hub, &home).env("HF_TOKEN", "sesame"));
}

#[test]
fn a_failed_download_is_not_taken_for_the_model() {
    for (habit, reason) in [
        (Habit::Absent, "check the name"),
        (Habit::Cuts, "check the network"),
        (Habit::Refuses, "came as 20 bytes"),
    ] {
        let home = tempdir().unwrap();
        refused(&mut download(&Hub::serve(habit), &home), reason);
        recovers(&home);
    }
}

#[test]
fn only_silence_times_out() {
    let impatient = |habit, home: &TempDir| {
        let mut command = download(&Hub::serve(habit), home);
        command.env("HF_HUB_DOWNLOAD_TIMEOUT", "2");
        command
    };
    thread::scope(|scope| {
        for habit in [Habit::Silent, Habit::Stalls] {
            scope.spawn(move || {
                let home = tempdir().unwrap();
                refused(&mut impatient(habit, &home), "nothing came for 2 s");
                recovers(&home);
            });
        }
        gives_the_toy(&mut impatient(Habit::Slow, &tempdir().unwrap()));
    });
}

#[test]
fn a_killed_download_is_not_taken_for_the_model() {
    let (hub, home) = (Hub::serve(Habit::Stalls), tempdir().unwrap());
    let mut child = download(&hub, &home).stderr(Stdio::null()).spawn().unwrap();
    let partial = home.path().join("hub/models--toys--toy/blobs/model.safetensors.incomplete");
    let start = Instant::now();
    while !partial.exists() && start.elapsed() < Duration::from_secs(60) {
        thread::sleep(Duration::from_millis(10));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(partial.exists());
    recovers(&home);
}

#[test]
fn bad_settings_name_their_variables() {
    let (hub, home) = (Hub::serve(Habit::Honest), tempdir().unwrap());
    refused(download(&hub, &home).env("HF_ENDPOINT", "a mirror"), "check HF_ENDPOINT");
    std::fs::write(home.path().join("hub"), "not a folder").unwrap();
    refused(&mut download(&hub, &home), "set HF_HOME");
}
