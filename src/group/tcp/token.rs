//! Where a job's token comes from. A launcher's job id is never one, since anyone on the cluster can see or guess it.

use crate::error::Error;
use crate::text;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

const VARIABLE: &str = "P2PBENCH_TOKEN";
/// Open MPI draws 128 random bits for each job, and gives them only to its ranks.
const OPEN_MPI_KEY: &str = "OMPI_MCA_orte_precondition_transports";
/// Someone who sees a handshake can try tokens at leisure.
const SHORTEST: usize = 16;
const FILE_LIMIT: u64 = 4096;

pub const HOW_TO_GIVE_ONE: &str = "try: export P2PBENCH_TOKEN=$(head -c 24 /dev/urandom | base64) once, before the \
                                   launcher starts the ranks, and pass it to all of them";

/// It has no `Debug` or `Display`, so that it cannot reach a log.
pub struct Token {
    secret: String,
    /// The variable or the file that held it.
    pub source: String,
}

fn default_file() -> Option<PathBuf> {
    let folder = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    Some(folder("XDG_CONFIG_HOME").or_else(|| Some(folder("HOME")?.join(".config")))?.join("p2pbench/token"))
}

impl Token {
    pub fn find(by_open_mpi: bool) -> Result<Option<Self>, Error> {
        let names = [VARIABLE].into_iter().chain(by_open_mpi.then_some(OPEN_MPI_KEY));
        let mut values = names.filter_map(|name| Some((name, std::env::var_os(name).filter(|it| !it.is_empty())?)));
        if let Some((name, value)) = values.next() {
            return Self::new(&value.to_string_lossy(), name.into()).map(Some);
        }
        let Some((file, path)) = default_file().and_then(|path| Some((path.metadata().ok()?, path))) else {
            return Ok(None);
        };
        let source = path.display().to_string();
        if file.mode() & 0o077 != 0 {
            return Err(Error::Usage(format!("other users may read the token in {source}\ntry: chmod 600 {source}")));
        }
        Self::new(&text::read(&path, FILE_LIMIT).map_err(Error::Usage)?, source).map(Some)
    }

    pub fn new(text: &str, source: String) -> Result<Self, Error> {
        let secret = text.trim().to_owned();
        if secret.len() < SHORTEST {
            return Err(Error::Usage(format!(
                "the token in {source} has fewer than {SHORTEST} characters\n{HOW_TO_GIVE_ONE}"
            )));
        }
        Ok(Self { secret, source })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.secret.as_bytes()
    }
}
