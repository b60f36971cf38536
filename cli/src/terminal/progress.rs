//! Live progress on standard error: bars on a terminal, and a line now and then in a log.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use farm_model::text::plain;
use farm_model::{ClassReport, Job, JobState};
use farm_report::job::progress_line;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::note;

const LOG_EVERY: Duration = Duration::from_secs(5);
const STEPS: u64 = 1000;

pub enum Progress {
    Bars(Vec<ProgressBar>),
    /// For each class, the note that was last printed, and when.
    Lines(Vec<(String, Instant)>),
}

impl Progress {
    pub fn new(job: &Job) -> Self {
        let count = job.classes.len();
        let classes = if count == 1 { "class" } else { "classes" };
        note(&format!("job {} ({}) on {count} device {classes}", job.id.short(), job.name));
        if !std::io::stderr().is_terminal() {
            return Self::Lines(vec![(String::new(), Instant::now()); count]);
        }
        let style = ProgressStyle::with_template("{prefix:24!} [{bar:20}] {wide_msg}")
            .expect("the template is valid");
        let bars = MultiProgress::new();
        let bar = |class: &ClassReport| {
            let bar =
                bars.add(ProgressBar::new(STEPS)).with_style(style.clone().progress_chars("=> "));
            bar.with_prefix(plain(&class.short_label()))
                .with_finish(indicatif::ProgressFinish::AndClear)
        };
        Self::Bars(job.classes.iter().map(bar).collect())
    }

    pub fn update(&mut self, job: &Job) {
        match self {
            Self::Bars(bars) => {
                for (bar, class) in bars.iter().zip(&job.classes) {
                    bar.set_position((class.progress() * STEPS as f64) as u64);
                    bar.set_message(plain(&progress_line(class)));
                }
            }
            Self::Lines(printed) => {
                for ((last, at), class) in printed.iter_mut().zip(&job.classes) {
                    if *last != class.note.to_string()
                        || class.state == JobState::Running && at.elapsed() >= LOG_EVERY
                    {
                        (*last, *at) = (class.note.to_string(), Instant::now());
                        let seconds = class.elapsed_ms / 1000;
                        let label = class.short_label();
                        note(&format!("[{seconds:>4}s] {label}: {}", progress_line(class)));
                    }
                }
            }
        }
    }
}
