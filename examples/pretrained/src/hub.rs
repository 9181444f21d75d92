//! Downloads a model from Hugging Face, once, into the cache that its other clients use.

use std::io::{IsTerminal, stderr};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::Duration;
use std::{env, fs, panic, thread};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError, HFRepository, RepoTypeModel};

const CHECK_NETWORK: &str = "check the network, or name a folder with the model";
/// Every model has it, so it is the file by which a revision is looked up.
const FIRST: &str = "config.json";

/// One commit of a model. A branch may move between two downloads, but a commit cannot.
pub struct Snapshot {
    source: Source,
    commit: String,
    /// A file appears in it only once it is whole.
    pub folder: PathBuf,
}

impl Snapshot {
    pub fn open(name: &str) -> Result<Self> {
        let (id, revision) = name.split_once('@').unwrap_or((name, "main"));
        let parts = id.split_once('/').filter(|&(owner, model)| {
            is_word(owner) && is_word(model) && revision.split('/').all(is_word)
        });
        let Some((owner, model)) = parts else {
            bail!(
                "there is no folder `{name}`; name one, or a model on Hugging Face as `owner/model`"
            );
        };
        let source = Source {
            name: name.into(),
            owner: owner.into(),
            model: model.into(),
            notice: Once::new(),
        };
        let mut folder = block_on(async {
            let repository = source.repository()?;
            let cached = repository.download_file().filename(FIRST).revision(revision);
            match cached.local_files_only(true).send().await {
                Ok(path) => Ok(path),
                Err(_) => source.download(revision, FIRST).await,
            }
        })?;
        folder.pop();
        let commit = folder.file_name().unwrap_or_default().to_string_lossy().into();
        Ok(Self { source, commit, folder })
    }

    pub fn fetch(&self, file: &str) -> Result<()> {
        if !self.folder.join(file).is_file() {
            block_on(self.source.download(&self.commit, file))?;
        }
        Ok(())
    }

    /// A file that the model lacks is noted as the other clients do, so later runs need no network.
    pub fn fetch_if_any(&self, file: &str) -> Result<()> {
        let absent = self.folder.join("../../.no_exist").join(&self.commit);
        if is_offline() || absent.join(file).exists() {
            return Ok(());
        }
        match self.fetch(file) {
            Err(error) if matches!(error.downcast_ref(), Some(HFError::EntryNotFound { .. })) => {
                // In a cache that is read-only, the next run asks again.
                let _ = fs::create_dir_all(&absent).and_then(|()| fs::write(absent.join(file), ""));
                Ok(())
            }
            outcome => outcome,
        }
    }
}

fn block_on<T: Send>(work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    // A runtime cannot start on a thread that has one, as the caller's may.
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(work);
        // A stalled request must not hold up the error.
        runtime.shutdown_background();
        outcome
    };
    thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|cause| panic::resume_unwind(cause))
}

fn is_word(part: &str) -> bool {
    part.starts_with(|first: char| first.is_ascii_alphanumeric())
        && part.chars().all(|each| each.is_ascii_alphanumeric() || "-_.".contains(each))
}

fn is_offline() -> bool {
    let setting = env::var("HF_HUB_OFFLINE").unwrap_or_default().to_lowercase();
    ["1", "on", "yes", "true"].contains(&setting.as_str())
}

struct Source {
    name: String,
    owner: String,
    model: String,
    notice: Once,
}

impl Source {
    /// A client's connections die with their runtime, so each download has its own.
    fn repository(&self) -> Result<HFRepository<RepoTypeModel>> {
        let client = HFClient::new().context("cannot set up downloads; check HF_ENDPOINT")?;
        Ok(client.model(&self.owner, &self.model))
    }

    async fn download(&self, revision: &str, file: &str) -> Result<PathBuf> {
        let (name, watch) = (&self.name, Arc::new(Watch::default()));
        ensure!(
            !is_offline(),
            "`{name}` is not a folder and has not been downloaded; unset HF_HUB_OFFLINE"
        );
        let (repository, cache) = (self.repository()?, hf_hub::resolve_cache_dir());
        self.notice.call_once(|| eprintln!("downloading {name} into {}", cache.display()));
        let path = loop {
            let request = repository.download_file().filename(file).revision(revision);
            match watch.unless_stalled(file, request.progress(watch.clone()).send()).await {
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
        let name = &self.name;
        match error {
            HFError::AuthRequired { .. }
            | HFError::Forbidden { .. }
            | HFError::EntryNotFound { .. } => anyhow!(error).context(format!(
                "there is no folder `{name}`, and Hugging Face gives no {file} for it; \
                 check the name, or set HF_TOKEN if the model is private"
            )),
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
    /// A terminal's last line is this download's progress.
    is_shown: AtomicBool,
    /// What the server announced, or 0.
    size: AtomicU64,
    received: AtomicU64,
}

impl ProgressHandler for Watch {
    fn on_progress(&self, event: &ProgressEvent) {
        self.has_moved.store(true, Relaxed);
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => self.size.store(*total_bytes, Relaxed),
            DownloadEvent::Progress { files } => {
                self.received
                    .fetch_max(files.iter().map(|file| file.bytes_completed).sum(), Relaxed);
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => {
                self.received.fetch_max(*bytes_completed, Relaxed);
            }
            DownloadEvent::Complete => {}
        }
    }
}

impl Watch {
    async fn unless_stalled<T>(&self, file: &str, download: impl Future<Output = T>) -> Result<T> {
        let seconds = env::var("HF_HUB_DOWNLOAD_TIMEOUT").ok().and_then(|text| text.parse().ok());
        let (patience, mut download, mut silence) = (seconds.unwrap_or(30_u32), pin!(download), 0);
        loop {
            if let Ok(outcome) = tokio::time::timeout(Duration::from_secs(1), &mut download).await {
                if self.is_shown.load(Relaxed) {
                    self.show(file);
                    eprintln!();
                }
                return Ok(outcome);
            }
            self.show(file);
            silence = if self.has_moved.swap(false, Relaxed) { 0 } else { silence + 1 };
            ensure!(
                silence < patience.max(1),
                "nothing came for {silence} s; check the network, or raise HF_HUB_DOWNLOAD_TIMEOUT"
            );
        }
    }

    fn show(&self, file: &str) {
        let [received, size] = [&self.received, &self.size].map(|n| n.load(Relaxed) / 1_000_000);
        if size > 0 && stderr().is_terminal() {
            eprint!("\r{file}: {received} of {size} MB");
            self.is_shown.store(true, Relaxed);
        }
    }
}
