//! Downloads a model from Hugging Face, once.
//!
//! The crate `hf-hub` does more, but its 1.0 takes 200 more crates to build, and the blocking
//! client of its 0.5 does not trust the system's certificates.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result, bail, ensure};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

/// The folder that holds these files of the model `name`.
pub fn fetch(name: &str, files: &[&str]) -> Result<PathBuf> {
    ensure!(
        is_model_name(name),
        "there is no folder `{name}`; name one, or a model on Hugging Face as `owner/model`"
    );
    let home = home()?;
    let cache = home.join("assets").join("tile-kernel");
    let folder = cache.join(name.replace('/', "--"));
    if folder.is_dir() {
        return Ok(folder);
    }
    let offline = variable("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
    ensure!(
        !["1", "on", "yes", "true"].contains(&offline.as_str()),
        "`{name}` is not a folder and has not been downloaded; unset HF_HUB_OFFLINE"
    );

    // The folder appears by a rename, so it is whole, whoever else is downloading or was killed.
    let unwritable = || format!("cannot write to {}; set HF_HOME to elsewhere", cache.display());
    let partial = fs::create_dir_all(&cache).and_then(|()| tempfile::tempdir_in(&cache));
    let (partial, client) = (partial.with_context(unwritable)?, Client::new(&home));
    eprintln!("downloading {name} into {}", folder.display());
    for file in files {
        let path = partial.path().join(file);
        let created = path.parent().map_or(Ok(()), fs::create_dir_all).and(File::create(&path));
        client.download(name, file, created.with_context(unwritable)?)?;
    }
    match fs::rename(&partial, &folder) {
        Err(error) if !folder.is_dir() => Err(error).with_context(unwritable),
        _ => Ok(folder),
    }
}

fn is_model_name(name: &str) -> bool {
    let is_word = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.chars().all(|each| each.is_ascii_alphanumeric() || "-_.".contains(each))
    };
    name.split_once('/').is_some_and(|(owner, model)| is_word(owner) && is_word(model))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn home() -> Result<PathBuf> {
    let caches = variable("XDG_CACHE_HOME").map(PathBuf::from);
    let caches = caches.or_else(|| Some(env::home_dir()?.join(".cache")));
    let home = variable("HF_HOME").map(PathBuf::from).or(caches.map(|at| at.join("huggingface")));
    home.context("there is no home folder to download into; set HF_HOME")
}

struct Client {
    agent: Agent,
    endpoint: String,
    token: Option<String>,
}

impl Client {
    fn new(home: &Path) -> Self {
        let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|value| value.parse().ok());
        let patience = Some(Duration::from_secs(seconds.unwrap_or(30_u32).into()));
        // If the program has chosen its cryptography already, that stays.
        #[allow(deprecated, reason = "the post-quantum provider is far larger to build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let settings = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(patience)
            .timeout_recv_response(patience);
        Self {
            agent: settings.build().into(),
            endpoint: variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into()),
            token: variable("HF_TOKEN").or_else(|| fs::read_to_string(home.join("token")).ok()),
        }
    }

    fn download(&self, name: &str, file: &str, mut to: File) -> Result<()> {
        let url = format!("{}/{name}/resolve/main/{file}", self.endpoint.trim_end_matches('/'));
        let mut request = self.agent.get(&url);
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {}", token.trim()));
        }
        let copy = |response: ureq::http::Response<ureq::Body>| {
            Ok(io::copy(&mut response.into_body().into_reader(), &mut to)?)
        };
        match request.call().and_then(copy) {
            Ok(_) => Ok(()),
            Err(ureq::Error::StatusCode(status @ (401 | 403 | 404))) => bail!(
                "there is no folder `{name}`, and {url} gives status {status}; check the name, \
                 or set HF_TOKEN if the model is private"
            ),
            Err(error) => bail!(
                "cannot download {url}: {error}; check the network, or name a folder with the model"
            ),
        }
    }
}
