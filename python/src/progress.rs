//! Says on standard error that a long compile is going on.

use std::io::{IsTerminal, Write, stderr};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hloprof_session::Progress;
use indicatif::{ProgressBar, ProgressStyle};

/// Shorter compiles pass in silence.
const QUIET: Duration = Duration::from_secs(2);
const FRAME: Duration = Duration::from_millis(100);
/// A log gets lines instead of a spinner, and few of them.
const LOG_EVERY: Duration = Duration::from_secs(20);

struct Drawing(Option<(Sender<String>, JoinHandle<()>)>);

impl Drop for Drawing {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

/// It draws from a thread of its own, as the compiler blocks the caller's.
pub fn show(activity: &str, module: &str, stage: &str) -> Progress {
    let title = format!("hloprof: {activity} {}", hloprof_report::inert(module));
    let (stage, (sender, stages)) = (stage.to_owned(), mpsc::channel());
    let thread = thread::Builder::new().spawn(move || draw(&title, stage, &stages));
    let drawing = Drawing(thread.ok().map(|thread| (sender, thread)));
    Box::new(move |stage| drawing.0.iter().for_each(|(sender, _)| drop(sender.send(stage.to_owned()))))
}

fn draw(title: &str, mut stage: String, stages: &Receiver<String>) {
    let (began, mut next, mut spinner) = (Instant::now(), QUIET, None);
    loop {
        match stages.recv_timeout(next.saturating_sub(began.elapsed())) {
            Ok(newer) => stage = newer,
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                let line = format!("{title}, {} s: {stage}", began.elapsed().as_secs());
                if stderr().is_terminal() {
                    let style =
                        || ProgressStyle::with_template("{spinner} {wide_msg}").expect("a valid template");
                    let spinner =
                        spinner.get_or_insert_with(|| ProgressBar::new_spinner().with_style(style()));
                    spinner.set_message(line);
                    spinner.tick();
                    next += FRAME;
                } else {
                    let _ = writeln!(stderr(), "{line}");
                    next += LOG_EVERY;
                }
            }
        }
    }
    if let Some(spinner) = spinner {
        spinner.finish_and_clear();
    }
}
