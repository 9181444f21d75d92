//! A model's files, wherever they are.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use crate::decode_text;
use crate::hub::Snapshot;

/// The files of one model. Those on Hugging Face are downloaded when they are first asked for.
pub struct Files {
    folder: PathBuf,
    snapshot: Option<Snapshot>,
    library: &'static str,
}

impl Files {
    /// The folder `name` or, if there is none, the model of that name on Hugging Face: `owner/model`,
    /// or `owner/model@revision` for a branch, tag or commit other than `main`.
    ///
    /// The error for a missing file names the `library` that saves such models.
    pub fn open(name: &str, library: &'static str) -> Result<Self> {
        if Path::new(name).is_dir() {
            return Ok(Self { folder: name.into(), snapshot: None, library });
        }
        let snapshot = Snapshot::open(name)?;
        Ok(Self { folder: snapshot.folder.clone(), snapshot: Some(snapshot), library })
    }

    /// Where the files are, or will be.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether the model has a file that not all models do.
    pub fn has(&self, file: &str) -> Result<bool> {
        if let Some(snapshot) = &self.snapshot {
            snapshot.fetch_if_any(file)?;
        }
        Ok(self.folder.join(file).is_file())
    }

    /// A text file, as [`decode_text`] gives it.
    pub fn text(&self, file: &str) -> Result<String> {
        decode_text(&fs::read(self.path(file)?).with_context(|| self.unreadable(file))?, file)
    }

    /// A JSON file.
    pub fn json<T: DeserializeOwned>(&self, file: &str) -> Result<T> {
        serde_json::from_str(&self.text(file)?)
            .with_context(|| format!("{file} is malformed; download or save the model again"))
    }

    pub(crate) fn file(&self, file: &str) -> Result<File> {
        File::open(self.path(file)?).with_context(|| self.unreadable(file))
    }

    fn path(&self, file: &str) -> Result<PathBuf> {
        if let Some(snapshot) = &self.snapshot {
            snapshot.fetch(file)?;
        }
        Ok(self.folder.join(file))
    }

    fn unreadable(&self, file: &str) -> String {
        format!("cannot read {file}; name a folder that {} saved", self.library)
    }
}
