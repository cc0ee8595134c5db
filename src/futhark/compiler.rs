//! Compiles programs with the user's `futhark`, and keeps them in the user's cache folder.

use std::fmt;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::diagnostic::{Code, Error, Result};
use crate::formats::temporary::Temporary;

/// One of Futhark's back ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Backend {
    /// One core.
    C,
    /// Every core.
    Multicore,
    /// An OpenCL device.
    OpenCl,
    /// An NVIDIA GPU.
    Cuda,
    /// An AMD GPU.
    Hip,
}

impl Backend {
    /// Every back end.
    pub const ALL: [Self; 5] = [Self::C, Self::Multicore, Self::OpenCl, Self::Cuda, Self::Hip];

    /// The name that `futhark` and `--futhark` take.
    pub fn name(self) -> &'static str {
        ["c", "multicore", "opencl", "cuda", "hip"][self as usize]
    }

    pub(super) fn needs(self) -> &'static str {
        match self {
            Self::C | Self::Multicore => "this back end needs a C compiler",
            Self::OpenCl => {
                "this back end needs a C compiler, OpenCL's headers and library, and a driver for some device"
            }
            Self::Cuda => {
                "this back end needs a C compiler, the CUDA toolkit on `CPATH` and `LIBRARY_PATH`, and an NVIDIA GPU with its driver"
            }
            Self::Hip => {
                "this back end needs a C compiler, ROCm on `CPATH` and `LIBRARY_PATH`, and an AMD GPU with its driver"
            }
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The first lines of what another program said, without what could command a terminal.
pub(super) fn quoted(output: &str) -> String {
    let lines = output.lines().filter(|line| !line.trim().is_empty()).take(8);
    lines
        .map(|line| {
            format!(
                "\n  {}",
                line.chars()
                    .filter(|character| !character.is_control())
                    .take(200)
                    .collect::<String>()
            )
        })
        .collect()
}

fn find_compiler() -> Result<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&folders)
        .map(|folder| folder.join("futhark").with_extension(std::env::consts::EXE_EXTENSION))
        .find(|path| path.is_file());
    let missing = || {
        Error::new(Code::Futhark, "the `futhark` compiler is not on the PATH")
            .help("install it from https://futhark-lang.org, or run without `--futhark`")
    };
    Ok(std::path::absolute(found.ok_or_else(missing)?)?)
}

/// On Linux, has the process that `command` starts killed when the thread that starts it ends, however that ends.
pub(super) fn end_with_this_thread(command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, which is safe between `fork` and `exec`.
    unsafe {
        use rustix::process::{Signal, set_parent_process_death_signal};
        std::os::unix::process::CommandExt::pre_exec(command, || {
            Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
        });
    }
    let _ = command;
}

/// Calls `wait`, which reads from `child`. If `interrupt` is set meanwhile, the child is killed, which ends the wait.
pub(super) fn interruptible<T>(
    child: &mut Child,
    interrupt: Option<&AtomicBool>,
    wait: impl FnOnce() -> T,
) -> T {
    let Some(flag) = interrupt else { return wait() };
    std::thread::scope(|scope| {
        let (_waiting, watcher) = mpsc::channel::<()>();
        scope.spawn(move || {
            while watcher.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout)
            {
                if flag.load(Ordering::Relaxed) {
                    // It may have ended already.
                    let _ = child.kill();
                }
            }
        });
        wait()
    })
}

/// What the command prints, on both of its outputs.
fn run(mut command: Command, failure: &str, interrupt: Option<&AtomicBool>) -> Result<Vec<u8>> {
    let mut output = Vec::new();
    let status = std::io::pipe().and_then(|(mut reader, writer)| {
        end_with_this_thread(&mut command);
        let mut child =
            command.stdin(Stdio::null()).stderr(writer.try_clone()?).stdout(writer).spawn()?;
        // The command holds the pipe's writing end, which would keep the reader from seeing its end.
        drop(command);
        interruptible(&mut child, interrupt, || reader.read_to_end(&mut output))?;
        child.wait()
    });
    let message = match status {
        Ok(status) if status.success() => return Ok(output),
        Ok(status) => format!("{failure} ({status}):{}", quoted(&String::from_utf8_lossy(&output))),
        Err(error) => format!("{failure}: {error}"),
    };
    Err(Error::new(Code::Futhark, message))
}

fn key(parts: &[&[u8]]) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&part.len().to_le_bytes()).update(part);
    }
    hasher.finalize().to_hex()[..32].into()
}

/// The file `name` in the cache. If it is missing, `make` writes it in a folder of its own, and it is then
/// renamed into place. So two runs at once at worst both make it.
fn cached(name: &str, make: impl FnOnce(&Path) -> Result<PathBuf>) -> Result<PathBuf> {
    let cache = dirs::cache_dir()
        .ok_or_else(|| {
            Error::new(Code::Io, "there is no cache folder").help("set `XDG_CACHE_HOME`")
        })?
        .join("dimstack");
    let path = cache.join(name);
    if !path.is_file() {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let folder = builder
            .recursive(true)
            .create(&cache)
            .and_then(|()| Temporary::folder(&cache, true))
            .map_err(|error| Error::from(error).within(cache.display()))?;
        fs::rename(make(folder.path())?, &path)?;
    }
    Ok(path)
}

/// The server executable for `source`.
pub fn compile(source: &str, backend: Backend, interrupt: Option<&AtomicBool>) -> Result<PathBuf> {
    let compiler = find_compiler()?;
    // The compiler is asked for its version again only once its file has changed.
    let metadata = fs::metadata(&compiler)?;
    let identity =
        format!("{:?} {} {:?}", fs::canonicalize(&compiler)?, metadata.len(), metadata.modified()?);
    let version =
        fs::read(cached(&format!("version-{}", key(&[identity.as_bytes()])), |folder| {
            let mut command = Command::new(&compiler);
            command.arg("--version");
            fs::write(
                folder.join("version"),
                run(command, "`futhark --version` failed", interrupt)?,
            )?;
            Ok(folder.join("version"))
        })?)?;
    let flags = ["CC", "CFLAGS"].map(|name| std::env::var_os(name).unwrap_or_default());
    let key = key(&[
        source.as_bytes(),
        &version,
        flags[0].as_encoded_bytes(),
        flags[1].as_encoded_bytes(),
    ]);
    cached(&format!("{backend}-{key}{}", std::env::consts::EXE_SUFFIX), |folder| {
        fs::write(folder.join("program.fut"), source)?;
        let mut command = Command::new(&compiler);
        command.args([backend.name(), "--server", "program.fut"]).current_dir(folder);
        run(command, &format!("`futhark {backend}` failed"), interrupt)
            .map_err(|error| error.help(backend.needs()))?;
        Ok(folder.join("program").with_extension(std::env::consts::EXE_EXTENSION))
    })
}
