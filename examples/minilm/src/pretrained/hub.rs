//! Downloads a model from Hugging Face, once, into the cache that its other clients use.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, panic, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError, HFRepository, RepoTypeModel};

const CHECK_NETWORK: &str = "check the network, or name a folder with the model";

/// The folder that holds these files of the model `name`, all from one commit. The first file must
/// be at the top of the model.
pub fn fetch(name: &str, files: &[&str]) -> Result<PathBuf> {
    let (id, revision) = name.split_once('@').unwrap_or((name, "main"));
    let parts = id.split_once('/').filter(|&(owner, model)| {
        is_word(owner) && is_word(model) && revision.split('/').all(is_word)
    });
    let Some((owner, model)) = parts else {
        bail!("there is no folder `{name}`; name one, or a model on Hugging Face as `owner/model`");
    };
    let client = HFClient::new().context("cannot set up downloads; check HF_ENDPOINT")?;
    let source = Source { name, repository: client.model(owner, model) };

    // A runtime cannot start on a thread that has one, as the caller's may.
    let work = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let folder = runtime.block_on(source.snapshot(revision, files));
        // A stalled request must not hold up the error.
        runtime.shutdown_background();
        folder
    };
    thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|cause| panic::resume_unwind(cause))
}

fn is_word(part: &str) -> bool {
    part.starts_with(|first: char| first.is_ascii_alphanumeric())
        && part.chars().all(|each| each.is_ascii_alphanumeric() || "-_.".contains(each))
}

struct Source<'a> {
    name: &'a str,
    repository: HFRepository<RepoTypeModel>,
}

impl Source<'_> {
    async fn snapshot(&self, revision: &str, files: &[&str]) -> Result<PathBuf> {
        let (name, (first, rest)) = (self.name, files.split_first().context("no file is wanted")?);
        // A file appears only once it is whole, but a snapshot may lack some.
        let cached = self.repository.download_file().filename(*first).revision(revision);
        if let Ok(mut folder) = cached.local_files_only(true).send().await
            && folder.pop()
            && rest.iter().all(|file| folder.join(file).is_file())
        {
            return Ok(folder);
        }
        let offline = env::var("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
        ensure!(
            !["1", "on", "yes", "true"].contains(&offline.as_str()),
            "`{name}` is not a folder and has not been downloaded; unset HF_HUB_OFFLINE"
        );

        eprintln!("downloading {name} into {}", hf_hub::resolve_cache_dir().display());
        let mut folder = self.download(revision, first).await?;
        folder.pop();
        // A branch may move meanwhile. The snapshot is named after its commit, which cannot.
        let commit = folder.file_name().unwrap_or_default().to_string_lossy();
        for file in rest {
            self.download(&commit, file).await?;
        }
        Ok(folder)
    }

    async fn download(&self, revision: &str, file: &str) -> Result<PathBuf> {
        let (name, watch) = (self.name, Arc::new(Watch::default()));
        let path = loop {
            let request = self.repository.download_file().filename(file).revision(revision);
            match watch.unless_stalled(request.progress(watch.clone()).send()).await {
                // Another process is downloading this file.
                Ok(Err(HFError::CacheLockTimeout { .. })) => {}
                Ok(outcome) => break outcome.map_err(|error| self.explain(file, error))?,
                Err(stall) => bail!("cannot download {file} of `{name}`: {stall}"),
            }
        };
        // `hf-hub` caches the body of an error as if it were the file.
        let (size, expected) = (fs::metadata(&path)?.len(), watch.size.load(Relaxed));
        if expected != 0 && size != expected {
            fs::remove_file(fs::canonicalize(&path)?)?;
            bail!("{file} of `{name}` came as {size} bytes instead of {expected}; {CHECK_NETWORK}");
        }
        Ok(path)
    }

    fn explain(&self, file: &str, error: HFError) -> anyhow::Error {
        let name = self.name;
        match error {
            HFError::AuthRequired { .. }
            | HFError::Forbidden { .. }
            | HFError::EntryNotFound { .. } => anyhow!(
                "there is no folder `{name}`, and Hugging Face gives no {file} for it ({error}); \
                 check the name, or set HF_TOKEN if the model is private"
            ),
            HFError::Io(error) => anyhow!(
                "cannot write to {}: {error}; set HF_HOME to elsewhere",
                hf_hub::resolve_cache_dir().display()
            ),
            error => {
                anyhow!("cannot download {file} of `{name}`: {:#}; {CHECK_NETWORK}", anyhow!(error))
            }
        }
    }
}

/// Follows one download, since `hf-hub` would wait for ever on a silent server.
#[derive(Default)]
struct Watch {
    has_moved: AtomicBool,
    /// What the server announced, or 0.
    size: AtomicU64,
}

impl ProgressHandler for Watch {
    fn on_progress(&self, event: &ProgressEvent) {
        self.has_moved.store(true, Relaxed);
        if let ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) = event {
            self.size.store(*total_bytes, Relaxed);
        }
    }
}

impl Watch {
    async fn unless_stalled<T>(&self, download: impl Future<Output = T>) -> Result<T> {
        let seconds = env::var("HF_HUB_DOWNLOAD_TIMEOUT").ok().and_then(|text| text.parse().ok());
        let (patience, mut download, mut silence) = (seconds.unwrap_or(30_u32), pin!(download), 0);
        loop {
            if let Ok(outcome) = tokio::time::timeout(Duration::from_secs(1), &mut download).await {
                return Ok(outcome);
            }
            silence = if self.has_moved.swap(false, Relaxed) { 0 } else { silence + 1 };
            ensure!(
                silence < patience.max(1),
                "nothing came for {silence} s; check the network, or raise HF_HUB_DOWNLOAD_TIMEOUT"
            );
        }
    }
}
