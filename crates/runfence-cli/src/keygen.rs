//! `runfence keygen`

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use ring::rand::{SecureRandom, SystemRandom};
use runfence::{Keys, Purpose};
use zeroize::Zeroizing;

use crate::exit::{Failure, Status};
use crate::input::is_stdin;
use crate::key_file::read_keys;
use crate::output::{Output, notice};

/// The end of `--help`.
const DETAILS: &str = "\
A key file has one key on each line. The first signs, and all of them verify. A new root key is 32
bytes from the system's random source. After --rotate, delete an old key's line once nothing that it
signed is needed. With several processes, rotate in two phases instead, as docs/host.md describes.";

/// Make, rotate or derive keys
///
/// Prints a key file, which is a secret unless it was made with `--public`. With no option it holds one new root
/// key.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").args(["only", "public", "rotate"]).multiple(true).requires("key_file"))]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// The new key's id: 1 to 64 of `A-Z a-z 0-9 _ - .` [default: a random one]
    #[arg(long, conflicts_with_all = ["only", "public"])]
    id: Option<String>,

    /// The new key's algorithm [default: hmac, or ed25519 when rotating such a key]
    #[arg(long, ignore_case = true, conflicts_with_all = ["only", "public"])]
    algorithm: Option<Algorithm>,

    /// Write a new file that only its owner can read. An existing file is never overwritten
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// The keys to rotate or derive from; `-` is standard input. The file is not changed
    #[arg(long, value_name = "FILE", requires = "change")]
    key_file: Option<PathBuf>,

    /// Derive keys for these purposes alone: approval, request, snapshot, revocation, log, credential or
    /// credential:TOOL
    #[arg(long, value_name = "PURPOSE", num_args = 1.., value_delimiter = ',')]
    only: Vec<Purpose>,

    /// Keep only the public halves of Ed25519 keys, which verify and cannot sign
    #[arg(long)]
    public: bool,

    /// Put a new key, which signs, in front of the old ones, which still verify
    #[arg(long, conflicts_with_all = ["only", "public"])]
    rotate: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Algorithm {
    /// The fastest, for keys that stay in one process: whoever can verify can also sign
    Hmac,
    /// For keys that leave their process: a verifier needs only the public keys
    Ed25519,
}

pub fn run(args: &Args, out: &mut Output) -> Result<Status, Failure> {
    let keys = match &args.key_file {
        None => new_key(args, Algorithm::Hmac)?,
        Some(path) => {
            let old = read_keys(path)?;
            let keys = if args.rotate {
                new_key(args, if old.has_ed25519() { Algorithm::Ed25519 } else { Algorithm::Hmac })?.and(old)
            } else {
                derive(args, old)
            };
            keys.map_err(|error| Failure::in_file(path, error))?
        }
    };
    let text = Zeroizing::new(keys.to_key_file());
    match &args.out {
        Some(path) if !is_stdin(path) => create(path, &text)?,
        _ => write!(out, "{}", *text),
    }
    Ok(Status::Success)
}

fn derive(args: &Args, keys: Keys) -> Result<Keys, runfence::Error> {
    let keys = if args.only.is_empty() { keys } else { keys.only(&args.only)? };
    if args.public {
        return keys.public();
    }
    if !keys.has_ed25519()
        && args.only.iter().any(|purpose| !matches!(purpose, Purpose::Log | Purpose::Snapshot))
    {
        notice(
            "runfence: these are HMAC keys, so whoever verifies with them can also forge. To prevent that, make \
             the root key with `--algorithm ed25519`, and give verifiers its `--public` keys",
        );
    }
    Ok(keys)
}

fn new_key(args: &Args, by_default: Algorithm) -> Result<Keys, Failure> {
    let (mut secret, mut tag) = (Zeroizing::new([0; 32]), [0; 4]);
    let random = SystemRandom::new();
    let filled = random.fill(&mut *secret).and_then(|()| random.fill(&mut tag));
    filled.map_err(|_| Failure::new("the system's random source is not available"))?;
    let random_id = format!("key-{:08x}", u32::from_be_bytes(tag));
    let id = args.id.as_deref().unwrap_or(&random_id);
    let keys = match args.algorithm.unwrap_or(by_default) {
        Algorithm::Hmac => Keys::new(id, &*secret),
        Algorithm::Ed25519 => Keys::ed25519(id, &*secret),
    };
    keys.map_err(|error| Failure::new(format!("--id: {error}")))
}

fn create(path: &Path, text: &str) -> Result<(), Failure> {
    let mut options = OpenOptions::new();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let written = options.open(path).and_then(|mut file| {
        file.write_all(text.as_bytes())?;
        file.sync_all()
    });
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Failure::in_file(path, "the file exists, and keys are never overwritten"),
        _ => Failure::unwritable(path, &error),
    })
}
