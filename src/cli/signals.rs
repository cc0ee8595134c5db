//! Ends the process on a signal, at once and whatever it is waiting for, but without leaving temporary files.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Whether a signal is ending the process.
static IS_ENDING: AtomicBool = AtomicBool::new(false);

/// Catches the signals that would end the process. With a `ctrl_c` flag, Ctrl-C only sets that.
#[cfg(unix)]
pub fn catch(ctrl_c: Option<Arc<AtomicBool>>) -> std::io::Result<()> {
    use signal_hook::consts::*;
    use signal_hook::low_level::{emulate_default_handler, register};

    let fatal = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ];
    let mut fatal: Vec<_> = fatal.into_iter().filter(|&signal| !is_ignored(signal)).collect();
    if let Some(flag) = ctrl_c {
        fatal.retain(|&signal| signal != SIGINT);
        signal_hook::flag::register(SIGINT, flag)?;
    }
    let mut signals = signal_hook::iterator::Signals::new(&fatal)?;
    for signal in fatal {
        // SAFETY: the handler only stores to an atomic, which is safe within a signal handler.
        unsafe { register(signal, || IS_ENDING.store(true, Ordering::Relaxed)) }?;
    }
    std::thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            dimstack::remove_temporary_files();
            // Dying of the signal itself tells a shell to leave its loop too.
            let _ = emulate_default_handler(signal);
            std::process::exit(128 + signal);
        }
    })?;
    Ok(())
}

/// Whether the process was started with this signal ignored, as `nohup` starts it.
#[cfg(unix)]
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Catches Ctrl-C. With a `ctrl_c` flag, it only sets that.
#[cfg(windows)]
pub fn catch(ctrl_c: Option<Arc<AtomicBool>>) -> std::io::Result<()> {
    let handler = move || match &ctrl_c {
        Some(flag) => flag.store(true, Ordering::Relaxed),
        None => {
            IS_ENDING.store(true, Ordering::Relaxed);
            dimstack::remove_temporary_files();
            std::process::exit(130);
        }
    };
    ctrlc::set_handler(handler).map_err(std::io::Error::other)
}

/// Never returns once a signal has come, so that a failure which that caused is not reported as the run's own.
pub fn wait_if_ending() {
    while IS_ENDING.load(Ordering::Relaxed) {
        std::thread::park();
    }
}
