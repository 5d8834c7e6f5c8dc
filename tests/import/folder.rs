//! A folder with files to show and compare.

use crate::common::{Ended, Running, TestEnv};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;

pub struct Folder(TestEnv);

impl Folder {
    pub fn new() -> Self {
        Self(TestEnv::default())
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        self.0.write(name, bytes);
        self
    }

    pub fn save(&self, name: &str, document: &impl Serialize) -> &Self {
        self.write(name, serde_json::to_string_pretty(document).unwrap())
    }

    /// ` < NAME` at the end gives a file as standard input.
    pub fn run(&self, line: &str) -> Ended {
        let Some((arguments, input)) = line.split_once(" < ") else { return self.0.run(line) };
        Running::start(self.0.command(arguments).stdin(File::open(self.0.path(input)).unwrap())).finish()
    }

    /// The exit code and the printed JSON.
    pub fn json<T: DeserializeOwned>(&self, line: &str) -> (i32, T) {
        let ended = self.run(&line.replacen(' ', " --format json ", 1));
        (ended.code.unwrap(), serde_json::from_str(&ended.stdout).unwrap_or_else(|_| panic!("{}", ended.stderr)))
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, cause: &str) {
        assert_eq!(self.run(line).expect(2).says(cause).stdout, "");
    }
}
