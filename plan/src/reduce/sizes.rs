//! Smaller forms of a trial's launch. A form only names what to take away, so that it cannot be
//! anything which a spec could not be.

use farm_data::{Buffer, Fill};
use farm_expr::{Bindings, Value};
use farm_model::Digest;
use farm_spec::launch::{Commands, Launch, Source};
use farm_spec::work::{Order, Subject, Work};
use itertools::Itertools;

/// Which of the trial's launches it is.
const LAUNCH: &str = "LAUNCH";
/// The right answers are kept. They fit no other sizes or inputs.
const ANSWERS: &str = "ANSWERS";
const GLOBAL: &str = "GLOBAL";
const LOCAL: &str = "LOCAL";
const LENGTH: &str = "LENGTH";
/// A buffer starts as this number, in every element.
const FILL: &str = "FILL";

/// As a trial's parameters. A number after a name counts dimensions, or buffers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sizes(pub Bindings);

/// A test's launch is given with all that it needs. There is none where host code does the work.
pub fn launches_of(work: &Work) -> Vec<Launch> {
    match &work.order {
        Order::Test { subject: Subject::Case(case), .. } => Vec::from_iter(case.whole_launch()),
        order => order.launches().to_vec(),
    }
}

fn is_plain(buffer: &Buffer) -> bool {
    buffer.image.is_none() && buffer.record.is_none()
}

fn can_be_cut(buffer: &Buffer) -> bool {
    is_plain(buffer) && !matches!(buffer.fill, Fill::Blob(_))
}

impl Sizes {
    pub fn whole(launch: usize, keeps_answers: bool) -> Self {
        Self::default().with(LAUNCH, "", launch).with(ANSWERS, "", keeps_answers.into())
    }

    fn with(&self, name: &str, index: impl std::fmt::Display, value: usize) -> Self {
        let mut form = self.clone();
        form.0.insert(format!("{name}{index}"), Value::Int(value as i64));
        form
    }

    fn get(&self, name: &str, index: impl std::fmt::Display) -> Option<usize> {
        self.0.get(&format!("{name}{index}"))?.as_size(0).ok()
    }

    /// `source` is the whole text of its first program, with the macros in it.
    pub fn apply(&self, launches: &[Launch], source: &str) -> Result<Launch, &'static str> {
        let launch = launches.get(self.get(LAUNCH, "").unwrap_or(0));
        let mut launch = launch.ok_or("the trial has no such launch")?.clone();
        let program = launch.commands.programs_mut().first_mut();
        let program = program.filter(|program| program.constants.is_none() && !source.is_empty());
        let program = program.ok_or("only OpenCL C can be reduced")?;
        program.source = Source::Blob(Digest::of(source));
        program.defines = Bindings::new();
        if self.get(ANSWERS, "") == Some(1) {
            return Ok(launch);
        }
        let Launch { commands, data } = &mut launch;
        data.remove_answers();
        for buffer in &mut data.buffers {
            // An output that is left alone is then no failure by itself.
            if buffer.fill == Fill::Poison && is_plain(buffer) {
                buffer.fill = Fill::Constant(buffer.element.poison().into());
            }
        }
        // Steps and views have sizes of their own, which would no longer fit.
        let (Commands::Call(call), true) = (commands, data.views.is_empty()) else {
            return Ok(launch);
        };
        let cut = |size: &mut usize, name, index| {
            *size = self.get(name, index).map_or(*size, |less| less.clamp(1, *size))
        };
        call.global.iter_mut().enumerate().for_each(|(index, size)| cut(size, GLOBAL, index));
        call.local.iter_mut().enumerate().for_each(|(index, size)| cut(size, LOCAL, index));
        for (index, buffer) in data.buffers.iter_mut().enumerate().filter(|(_, own)| is_plain(own))
        {
            let number = self.get(FILL, index).map(|number| Value::Int(number as i64));
            if let Some(bytes) = number.and_then(|number| buffer.element.encode(&number)) {
                buffer.fill = Fill::Constant(bytes);
            }
            if can_be_cut(buffer) {
                cut(&mut buffer.length, LENGTH, index);
                if let Fill::Listed(bytes) = &mut buffer.fill {
                    bytes.truncate(buffer.length * buffer.element.size());
                }
            }
        }
        Ok(launch)
    }

    /// The next forms to try, boldest first. `launch` is what this one gives. A smaller group or
    /// buffer can make a kernel wrong by itself, so those are only for where that is checked.
    pub fn smaller(&self, launch: &Launch, is_checked: bool) -> Vec<Self> {
        let Commands::Call(call) = &launch.commands else { return Vec::new() };
        if !launch.data.views.is_empty() || self.get(ANSWERS, "") == Some(1) {
            return Vec::new();
        }
        let steps = |count: usize| {
            let smaller = [1, count / 16, count / 2].into_iter();
            smaller.filter(move |less| (1..count).contains(less)).dedup()
        };
        let mut forms = Vec::new();
        for (index, &global) in call.global.iter().enumerate() {
            let local = call.local.get(index).copied().unwrap_or(1);
            let with_global = |size| self.with(GLOBAL, index, size);
            forms.extend(steps(global / local).map(|groups| with_global(groups * local)));
            if is_checked && global == local {
                forms.extend(steps(local).map(|size| with_global(size).with(LOCAL, index, size)));
            }
        }
        let buffers = launch.data.buffers.iter().enumerate();
        for (index, buffer) in buffers.filter(|(_, buffer)| is_checked && is_plain(buffer)) {
            if can_be_cut(buffer) {
                forms.extend(steps(buffer.length).map(|length| self.with(LENGTH, index, length)));
            }
            if !matches!(buffer.fill, Fill::Constant(_)) {
                forms.push(self.with(FILL, index, 1));
            }
        }
        forms
    }
}
