//! Small charts, as SVG. Each mark has a title, which is its tooltip and its text for readers.
//!
//! Places are percentages, and there is no view box. So a narrow screen squeezes the plot, and
//! leaves the text at its size.

use maud::{Markup, html};

/// Numbers of verticals that are closer than this many percent go on another line.
const ROOM_FOR_A_NUMBER: f64 = 7.0;
/// In percent of the width and of the height.
const ROOM_FOR_A_LABEL: (f64, f64) = (30.0, 8.0);

#[derive(Default)]
pub struct Dot {
    pub x: f64,
    /// `None` draws its sign on the axis: there is no value there.
    pub y: Option<f64>,
    /// Stands below a value.
    pub sign: &'static str,
    /// Stands above it.
    pub label: String,
    pub title: String,
}

#[derive(Default)]
pub struct Chart {
    pub title: String,
    pub note: String,
    pub unit: &'static str,
    /// Its values are whole numbers.
    pub is_count: bool,
    pub dots: Vec<Dot>,
    /// Drawn through these points. It breaks at each `None`.
    pub line: Vec<Option<(f64, f64)>>,
    /// Dashed verticals. They get numbers, and their texts stand below the chart.
    pub marks: Vec<(f64, String)>,
    /// What the dots' signs mean.
    pub legend: Vec<String>,
    pub x_ticks: Vec<(f64, String)>,
}

/// From zero to the first at or above `highest`, in at most five steps of 1, 2 or 5 times a power of ten.
pub fn round_ticks(highest: f64) -> Vec<(f64, String)> {
    let highest = if highest.is_normal() { highest } else { 1.0 };
    let power = 10_f64.powf((highest / 5.0).log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|step| step * power);
    let step = steps.find(|step| highest <= 5.0 * step).unwrap_or(10.0 * power);
    let decimals = (-step.log10() - 1e-9).ceil().max(0.0) as usize;
    let ticks = (0..=(highest / step - 1e-9).ceil() as u32).map(|at| f64::from(at) * step);
    let label = |tick: f64| if tick == 0.0 { "0".into() } else { format!("{tick:.decimals$}") };
    ticks.map(|tick| (tick, label(tick))).collect()
}

impl Chart {
    /// The y axis starts at zero, so that a change looks as large as it is.
    pub fn render(&self) -> Markup {
        let x_end = self.dots.iter().map(|dot| dot.x).fold(f64::MIN_POSITIVE, f64::max);
        let least = if self.is_count { 3.0 } else { 0.0 };
        let y_ticks = round_ticks(self.dots.iter().filter_map(|dot| dot.y).fold(least, f64::max));
        let y_end = y_ticks[y_ticks.len() - 1].0;
        let x = |value: f64| 2.0 + 96.0 * value / x_end;
        let y = |value: f64| 100.0 - 100.0 * value / y_end;
        let percent = |place: f64| format!("{place:.1}%");
        let mut path = String::new();
        for stretch in self.line.split(Option::is_none) {
            for (index, (a, b)) in stretch.iter().flatten().enumerate() {
                path += &format!("{}{:.1} {:.1}", if index == 0 { 'M' } else { 'L' }, x(*a), y(*b));
            }
        }
        let radius = if self.dots.len() > 100 { 1.8 } else { 3.5 };
        let anchor = |place: f64| match place {
            ..10.0 => "start",
            ..=90.0 => "middle",
            _ => "end",
        };
        // A number that fits on neither line is left out. The list below still has it.
        let mut taken = [f64::MIN; 2];
        let mut line_for = |place: f64| {
            let line = taken.iter().position(|last| place - last >= ROOM_FOR_A_NUMBER)?;
            taken[line] = place;
            Some(-6 - 14 * line as i32)
        };
        // Later values are written first, and one that would cover another is left out.
        let mut written = Vec::<(f64, f64)>::new();
        let mut has_room = |x: f64, y: f64| {
            let covers = |other: &(f64, f64)| {
                (other.0 - x).abs() < ROOM_FOR_A_LABEL.0 && (other.1 - y).abs() < ROOM_FOR_A_LABEL.1
            };
            let is_free = !written.iter().any(covers);
            written.extend(is_free.then_some((x, y)));
            is_free
        };
        html! { figure {
            figcaption { (self.title) small { (self.note) } }
            div.plot { svg role="img" aria-label={ (self.title) ", in " (self.unit) } {
                text.unit x="-52" y="-34" { (self.unit) }
                @for (level, label) in &y_ticks {
                    line.grid x1="0" x2="100%" y1=(percent(y(*level))) y2=(percent(y(*level))) {}
                    text x="-6" y=(percent(y(*level))) dy="4" text-anchor="end" { (label) }
                }
                @for (at, label) in &self.x_ticks { text x=(percent(x(*at))) y="100%" dy="18" text-anchor=(anchor(x(*at))) { (label) } }
                @for (number, (at, _)) in (1..).zip(&self.marks) {
                    line.mark x1=(percent(x(*at))) x2=(percent(x(*at))) y1="0" y2="100%" {}
                    @if let Some(height) = line_for(x(*at)) { text.mark x=(percent(x(*at))) y=(height) text-anchor="middle" { (number) } }
                }
                svg viewBox="0 0 100 100" preserveAspectRatio="none" { path.line d=(path) {} }
                @for dot in self.dots.iter().rev() {
                    @match dot.y {
                        Some(value) => {
                            circle cx=(percent(x(dot.x))) cy=(percent(y(value))) r=(radius) { title { (dot.title) } }
                            @if !dot.sign.is_empty() { text.mark x=(percent(x(dot.x))) y=(percent(y(value))) dy="17" text-anchor="middle" { (dot.sign) } }
                            @if !dot.label.is_empty() && has_room(x(dot.x), y(value)) {
                                text x=(percent(x(dot.x))) y=(percent(y(value))) dy="-8" text-anchor=(anchor(x(dot.x))) { (dot.label) }
                            }
                        },
                        None => text.gap x=(percent(x(dot.x))) y="100%" dy="-5" text-anchor="middle" { title { (dot.title) } (dot.sign) },
                    }
                }
            } }
            @if !self.legend.is_empty() { p.marks { (self.legend.join(" · ")) } }
            @if !self.marks.is_empty() { ol.marks { @for (_, label) in &self.marks { li { (label) } } } }
        } }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn ticks_are_round_and_reach_the_highest_value() {
        let labels = |highest| {
            super::round_ticks(highest)
                .into_iter()
                .map(|(_, label)| label)
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(labels(12.0), "0 5 10 15");
        assert_eq!(labels(0.3), "0 0.1 0.2 0.3");
        assert_eq!(labels(3.0), "0 1 2 3");
        assert_eq!(labels(48_730.0), "0 10000 20000 30000 40000 50000");
        assert_eq!(labels(0.0), "0 0.2 0.4 0.6 0.8 1.0");
    }
}
