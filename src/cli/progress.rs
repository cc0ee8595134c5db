//! A progress bar for long runs, on a terminal only.

use std::io::{IsTerminal, stderr};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use dimstack::Options;
use indicatif::{ProgressBar, ProgressStyle};

/// A run that is over sooner shows nothing.
const DELAY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Progress(Arc<OnceLock<ProgressBar>>);

impl Progress {
    pub fn watching(&self, options: Options) -> Options {
        if !stderr().is_terminal() {
            return options;
        }
        let (bar, start) = (self.0.clone(), Instant::now());
        options.progress(move |done, total| {
            if bar.get().is_some() || start.elapsed() >= DELAY {
                let style = || {
                    ProgressStyle::with_template("{wide_bar} {percent:>3}%")
                        .expect("a valid template")
                };
                bar.get_or_init(|| ProgressBar::new(total).with_style(style())).update(|state| {
                    state.set_len(total);
                    state.set_pos(done);
                });
            }
        })
    }

    pub fn finish(&self) {
        self.0.get().into_iter().for_each(ProgressBar::finish_and_clear);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.finish();
    }
}
