//! A compiled program in Futhark's server mode, which keeps values on its device between calls.
//!
//! From version 0.26 a call has just one output. The entry point therefore always has one, a record,
//! and the same commands serve 0.25 too.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::JoinHandle;

use super::compiler::{Backend, end_with_this_thread, interruptible, quoted};
use crate::array::{Array, Device, Resident};
use crate::diagnostic::{Code, Error, Result};
use crate::formats::futhark as binary;
use crate::formats::temporary::Temporary;
use crate::kernels::{ElementType, Threads};

/// The file through which values pass. The server runs in its folder, so no path needs quoting.
const EXCHANGE: &str = "value";
/// A file that holds one `bool`.
const SPARE: &str = "spare";

struct Process {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    /// Gives what it wrote to standard error, once it has ended.
    errors: Option<JoinHandle<String>>,
    folder: Temporary,
    backend: Backend,
}

pub struct Server {
    process: Mutex<Process>,
    /// The types that the program takes or gives. A value of any other would end it.
    types: Vec<String>,
    variables: AtomicU64,
    pub uploads: AtomicU64,
    pub downloads: AtomicU64,
}

/// A value in the server.
struct Variable {
    server: Arc<Server>,
    name: String,
    element: ElementType,
}

impl Variable {
    fn fetch(&self) -> Result<Array> {
        let (Variable { name, element, .. }, mut process) = (self, self.server.process());
        let path = process.folder.path().join(EXCHANGE);
        process.command(&format!("store {EXCHANGE} {name}"))?;
        let bytes = crate::formats::Origin::open(&path)?.bytes(Default::default(), Threads::ONE)?;
        fs::remove_file(path)?;
        let (array, _) = binary::parse(bytes.bytes())?;
        if element.is_complex() {
            array.reinterpreted(*element, &array.shape()[..array.rank() - 1])
        } else {
            Ok(array)
        }
    }
}

impl Drop for Variable {
    fn drop(&mut self) {
        // A server that has ended holds nothing.
        let _ = self.server.process().command(&format!("free {}", self.name));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Process {
    /// Sends one line, and returns the lines of the answer.
    fn command(&mut self, line: &str) -> Result<Vec<String>> {
        self.long_command(line, None)
    }

    /// The same, but ends the process if `interrupt` is set before it answers.
    fn long_command(&mut self, line: &str, interrupt: Option<&AtomicBool>) -> Result<Vec<String>> {
        match self.input.write_all(format!("{line}\n").as_bytes()) {
            Ok(()) => self.answer(interrupt),
            Err(_) => Err(self.ended("crashed")),
        }
    }

    fn answer(&mut self, interrupt: Option<&AtomicBool>) -> Result<Vec<String>> {
        let read = || {
            let mut lines = Vec::new();
            for line in (&mut self.output).split(b'\n') {
                match String::from_utf8_lossy(&line.ok()?).trim_end() {
                    "%%% OK" => return Some(lines),
                    line => lines.push(line.to_owned()),
                }
            }
            None
        };
        let Some(lines) = interruptible(&mut self.child, interrupt, read) else {
            return Err(self.ended("crashed"));
        };
        match lines.iter().position(|line| line == "%%% FAILURE") {
            None => Ok(lines),
            Some(failure) => Err(Error::new(
                Code::Futhark,
                format!("the Futhark program failed:{}", quoted(&lines[failure + 1..].join("\n"))),
            )),
        }
    }

    fn ended(&mut self, how: &str) -> Error {
        let status =
            self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        let errors = self.errors.take().and_then(|errors| errors.join().ok()).unwrap_or_default();
        Error::new(
            Code::Futhark,
            format!("the `{}` program {how} ({status}){}", self.backend, quoted(&errors)),
        )
    }
}

impl Server {
    pub fn start(executable: &Path, backend: Backend, threads: Threads) -> Result<Arc<Self>> {
        let folder = Temporary::folder(&std::env::temp_dir(), true)?;
        fs::write(folder.path().join(SPARE), "false")?;
        let mut command = Command::new(executable);
        // PoCL 3.1's optimiser makes Futhark's reductions give wrong sums. No other driver reads this.
        command.env("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable");
        command
            .current_dir(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        if backend == Backend::Multicore {
            command.arg("--num-threads").arg(threads.count().to_string());
        }
        // It ends when its input does, and on Linux even in the middle of a call.
        end_with_this_thread(&mut command);
        // So it is started by a thread that outlives it.
        let (sender, receiver) = mpsc::channel();
        let errors = std::thread::spawn(move || {
            let mut child = command.spawn();
            let (stderr, mut bytes) =
                (child.as_mut().ok().and_then(|child| child.stderr.take()), Vec::new());
            let _ = sender
                .send(child)
                .map(|()| stderr.map(|mut stderr| stderr.read_to_end(&mut bytes)));
            String::from_utf8_lossy(&bytes).into_owned()
        });
        let mut child = receiver.recv().expect("the thread always answers").map_err(|error| {
            Error::new(Code::Futhark, error.to_string()).within(executable.display())
        })?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        let mut process = Process {
            child,
            input,
            output: BufReader::new(output),
            errors: Some(errors),
            folder,
            backend,
        };
        if let Err(error) = process.answer(None) {
            return Err(Error::new(
                Code::Futhark,
                error.diagnostics()[0].message.replacen("crashed", "could not start", 1),
            )
            .help(backend.needs()));
        }
        Ok(Arc::new(Self {
            types: process.command("types")?,
            process: Mutex::new(process),
            variables: 0.into(),
            uploads: 0.into(),
            downloads: 0.into(),
        }))
    }

    fn process(&self) -> MutexGuard<'_, Process> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_running(&self) -> bool {
        matches!(self.process().child.try_wait(), Ok(None))
    }

    /// The variable that the command for its name makes.
    fn variable(
        self: &Arc<Self>,
        element: ElementType,
        make: impl FnOnce(&mut Process, &str) -> Result<Vec<String>>,
    ) -> Result<Arc<Variable>> {
        let name = format!("v{}", self.variables.fetch_add(1, Ordering::Relaxed));
        let mut process = self.process();
        // In 0.25, `call` and `project` read freed memory if they have to grow the table of variables.
        // This grows it first.
        process.command(&format!("restore {SPARE} {SPARE} bool"))?;
        process.command(&format!("free {SPARE}"))?;
        make(&mut process, &name)?;
        Ok(Arc::new(Variable { server: self.clone(), name, element }))
    }

    /// Calls the entry point. Each result's type is given as its element and its rank, and comes back with its shape.
    pub fn call(
        self: &Arc<Self>,
        inputs: &[Resident],
        results: &[(ElementType, usize)],
        interrupt: Option<&AtomicBool>,
    ) -> Result<Vec<(Resident, Vec<usize>)>> {
        let filler =
            inputs.is_empty().then(|| self.clone().upload(&Array::full([], false)?)).transpose()?;
        let names: Vec<&str> =
            inputs.iter().chain(&filler).map(|input| &*variable_of(input).name).collect();
        let record = self.variable(ElementType::Bool, |process, name| {
            process.long_command(&format!("call main {name} {}", names.join(" ")), interrupt)
        })?;
        let field = |field: &str, element| {
            self.variable(element, |process, name| {
                process.command(&format!("project {name} {} {field}", record.name))
            })
        };
        let lengths = field("lengths", ElementType::I64)?.fetch()?;
        let mut lengths = lengths.values::<i64>().iter().skip(1).map(|&length| length as usize);
        let result = |(k, &(element, rank)): (usize, &(ElementType, usize))| {
            Ok((
                field(&format!("r{k}"), element)? as Resident,
                lengths.by_ref().take(rank).collect(),
            ))
        };
        results.iter().enumerate().map(result).collect()
    }
}

fn variable_of(resident: &Resident) -> &Variable {
    resident.downcast_ref().expect("a server is given only its own values")
}

impl Device for Server {
    fn upload(self: Arc<Self>, array: &Array) -> Result<Resident> {
        let rank = array.rank() + usize::from(array.element().is_complex());
        let ty = format!("{}{}", "[]".repeat(rank), array.element().part());
        if !self.types.contains(&ty) {
            return Err(Error::new(
                Code::Futhark,
                format!("the program neither takes nor gives a {ty}, so it cannot hold one"),
            ));
        }
        self.uploads.fetch_add(1, Ordering::Relaxed);
        let variable = self.variable(array.element(), |process, name| {
            let path = process.folder.path().join(EXCHANGE);
            let mut file = BufWriter::new(File::create(&path)?);
            binary::write(&mut file, array).and_then(|()| Ok(file.flush()?))?;
            let answer = process.command(&format!("restore {EXCHANGE} {name} {ty}"));
            fs::remove_file(path)?;
            answer
        });
        Ok(variable?)
    }

    fn download(&self, resident: &Resident) -> Result<Array> {
        self.downloads.fetch_add(1, Ordering::Relaxed);
        variable_of(resident).fetch()
    }
}
