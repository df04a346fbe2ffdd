//! Writes changes in the format of `git diff --binary`.
//!
//! Git itself is not asked, because it would obey the `.gitattributes` that a command wrote.

use std::cell::OnceCell;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use data_encoding::HEXLOWER;
use flate2::Compression;
use flate2::read::ZlibEncoder;
use imara_diff::{Algorithm, Diff, Hunk, InternedInput, Token};
use ring::digest;

use super::changes::Edit;
use super::git;

/// A larger file is written as binary, which is streamed.
const MAX_TEXT_BYTES: u64 = 8 << 20;
const CONTEXT_LINES: u32 = 3;
const BASE_85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

pub(super) struct Patch<'a> {
    old: &'a Path,
    new: &'a Path,
    /// The top of the repository that holds `old`. `git apply` starts from there, and skips other paths in silence.
    top: &'a Path,
    hash: OnceCell<&'static digest::Algorithm>,
}

impl<'a> Patch<'a> {
    pub fn new(old: &'a Path, new: &'a Path) -> Self {
        let top = old.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(old);
        Self { old, new, top, hash: OnceCell::new() }
    }

    pub fn write(&self, edit: &Edit, out: &mut impl Write) -> io::Result<()> {
        let (old_path, new_path) = (self.old.join(&edit.change.path), self.new.join(&edit.change.path));
        let name = old_path.strip_prefix(self.top).unwrap_or(&edit.change.path);
        let (a, b) = (quoted("a/", name), quoted("b/", name));
        let (old, new) = (edit.old.as_ref(), edit.new.as_ref());
        let texts = (text(&old_path, old)?, text(&new_path, new)?);
        // Only permissions that git does not keep have changed, and it would refuse an empty entry.
        if old.map(mode) == new.map(mode) && texts.0.is_some() && texts.0 == texts.1 {
            return Ok(());
        }
        writeln!(out, "diff --git {a} {b}")?;
        match (old.map(mode), new.map(mode)) {
            (None, Some(new)) => writeln!(out, "new file mode {new}")?,
            (Some(old), None) => writeln!(out, "deleted file mode {old}")?,
            (Some(old), Some(new)) if old != new => writeln!(out, "old mode {old}\nnew mode {new}")?,
            _ => {}
        }
        match texts {
            (Some(before), Some(after)) if before == after => Ok(()),
            (Some(before), Some(after)) => {
                let side = |name, file: Option<_>| if file.is_some() { name } else { "/dev/null".to_owned() };
                writeln!(out, "--- {}\n+++ {}", side(a, old), side(b, new))?;
                write_hunks(&before, &after, out)
            }
            _ => {
                writeln!(
                    out,
                    "index {}..{}\nGIT binary patch",
                    self.id(&old_path, old)?,
                    self.id(&new_path, new)?
                )?;
                writeln!(out, "literal {}", new.map_or(0, Metadata::len))?;
                match new {
                    Some(_) => write_binary(File::open(&new_path)?, out),
                    None => write_binary(io::empty(), out),
                }
            }
        }
    }

    /// A blob's id, by which `git apply` checks a binary file before and after.
    fn id(&self, path: &Path, file: Option<&Metadata>) -> io::Result<String> {
        let hash = *self.hash.get_or_init(|| git::hash_of(self.top));
        let Some(file) = file else { return Ok("00".repeat(hash.output_len())) };
        let mut context = digest::Context::new(hash);
        context.update(format!("blob {}\0", file.len()).as_bytes());
        let (mut file, mut chunk) = (File::open(path)?, vec![0; 64 << 10]);
        while let size @ 1.. = file.read(&mut chunk)? {
            context.update(&chunk[..size]);
        }
        Ok(HEXLOWER.encode(context.finish().as_ref()))
    }
}

fn mode(file: &Metadata) -> &'static str {
    match (file.is_symlink(), file.mode() & 0o100) {
        (true, _) => "120000",
        (false, 0) => "100644",
        (false, _) => "100755",
    }
}

/// `None` for a binary file. A missing one is empty.
fn text(path: &Path, file: Option<&Metadata>) -> io::Result<Option<Vec<u8>>> {
    Ok(match file {
        None => Some(Vec::new()),
        Some(file) if file.is_symlink() => Some(fs::read_link(path)?.into_os_string().into_vec()),
        Some(file) if file.len() > MAX_TEXT_BYTES => None,
        Some(_) => Some(fs::read(path)?).filter(|bytes| !bytes.contains(&0)),
    })
}

/// A name in C's quotes unless it is plain, so that none can add a line to the patch.
fn quoted(side: &str, path: &Path) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    let bytes = path.as_os_str().as_bytes();
    let spell = |byte: &u8| {
        if is_plain(byte) || *byte == b' ' { char::from(*byte).to_string() } else { format!("\\{byte:03o}") }
    };
    let name: String = bytes.iter().map(spell).collect();
    if bytes.iter().all(is_plain) { format!("{side}{name}") } else { format!("\"{side}{name}\"") }
}

fn write_hunks(before: &[u8], after: &[u8], out: &mut impl Write) -> io::Result<()> {
    let input = InternedInput::new(before, after);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let hunks: Vec<Hunk> = diff.hunks().collect();
    let lines = |out: &mut dyn Write, sign: u8, all: &[Token], from: u32, to: u32| {
        all[from as usize..to as usize].iter().try_for_each(|token| {
            let line = input.interner[*token];
            let end: &[u8] = if line.ends_with(b"\n") { b"" } else { b"\n\\ No newline at end of file\n" };
            [&[sign], line, end].iter().try_for_each(|part| out.write_all(part))
        })
    };
    for group in hunks.chunk_by(|one, next| next.before.start - one.before.end <= 2 * CONTEXT_LINES) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let lead = first.before.start.min(CONTEXT_LINES);
        let trail = (input.before.len() as u32 - last.before.end).min(CONTEXT_LINES);
        let range = |start: u32, end: u32| {
            let (start, length) = (start - lead, end + trail - (start - lead));
            format!("{},{length}", start + u32::from(length > 0))
        };
        writeln!(
            out,
            "@@ -{} +{} @@",
            range(first.before.start, last.before.end),
            range(first.after.start, last.after.end)
        )?;
        let mut done = first.before.start - lead;
        for hunk in group {
            lines(out, b' ', &input.before, done, hunk.before.start)?;
            lines(out, b'-', &input.before, hunk.before.start, hunk.before.end)?;
            lines(out, b'+', &input.after, hunk.after.start, hunk.after.end)?;
            done = hunk.before.end;
        }
        lines(out, b' ', &input.before, done, done + trail)?;
    }
    Ok(())
}

/// Deflated, and then in lines of base 85 that each start with a letter for their length.
fn write_binary(contents: impl Read, out: &mut impl Write) -> io::Result<()> {
    let mut deflated = io::BufReader::new(ZlibEncoder::new(contents, Compression::fast()));
    let mut bytes = Vec::new();
    while let size @ 1.. = deflated.by_ref().take(52).read_to_end(&mut bytes)? {
        out.write_all(&[if size <= 26 { b'A' + size as u8 - 1 } else { b'a' + size as u8 - 27 }])?;
        bytes.resize(size.next_multiple_of(4), 0);
        for word in bytes.as_chunks().0.iter().copied().map(u32::from_be_bytes) {
            out.write_all(&[4, 3, 2, 1, 0].map(|place| BASE_85[(word / 85_u32.pow(place) % 85) as usize]))?;
        }
        writeln!(out)?;
        bytes.clear();
    }
    writeln!(out)
}
