//! The file that `runfence test --audit` writes.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::exit::Failure;
use crate::input::is_stdin;

pub struct AuditFile<'a> {
    path: &'a Path,
    writer: BufWriter<File>,
}

impl<'a> AuditFile<'a> {
    pub fn create(path: &'a Path, inputs: &[PathBuf]) -> Result<Self, Failure> {
        if is_stdin(path) {
            return Err(Failure::new("--audit needs a file: standard output has the report"));
        }
        // In `--audit *.yaml` the first scenario lands here, and is no input at all.
        let is_yaml = path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
        let is_input =
            |real: &PathBuf| inputs.iter().any(|input| input.canonicalize().is_ok_and(|it| it == *real));
        if path.canonicalize().is_ok_and(|real| is_yaml || is_input(&real)) {
            return Err(Failure::in_file(
                path,
                "--audit would overwrite this file; name one such as audit.jsonl",
            ));
        }
        let file = File::create(path).map_err(|error| Failure::unwritable(path, &error))?;
        Ok(Self { path, writer: BufWriter::new(file) })
    }

    pub fn write(&mut self, lines: &str) -> Result<(), Failure> {
        self.writer.write_all(lines.as_bytes()).map_err(|error| Failure::unwritable(self.path, &error))
    }

    pub fn close(mut self) -> Result<(), Failure> {
        self.writer.flush().map_err(|error| Failure::unwritable(self.path, &error))
    }
}
