//! Small charts, as SVG. Each mark has a title, which is its tooltip and its text for readers.

use maud::{Markup, html};

const WIDTH: f64 = 620.0;
const HEIGHT: f64 = 230.0;
const LEFT: f64 = 74.0;
const RIGHT: f64 = WIDTH - 14.0;
const TOP: f64 = 26.0;
const BOTTOM: f64 = HEIGHT - 28.0;

pub struct Dot {
    pub x: f64,
    /// `None` draws its sign on the axis: there is no value there.
    pub y: Option<f64>,
    pub sign: &'static str,
    pub title: String,
}

pub struct Chart<'a> {
    pub title: String,
    pub note: String,
    pub dots: Vec<Dot>,
    /// Drawn through these points. It breaks at each `None`.
    pub line: Vec<Option<(f64, f64)>>,
    /// Dashed, labelled verticals.
    pub marks: Vec<(f64, String)>,
    pub x_labels: [String; 2],
    pub y_label: &'a dyn Fn(f64) -> String,
}

impl Chart<'_> {
    /// The y axis starts at zero, so that a change looks as large as it is.
    pub fn render(&self) -> Markup {
        let x_end = self.dots.iter().map(|dot| dot.x).fold(f64::MIN_POSITIVE, f64::max);
        let highest = self.dots.iter().filter_map(|dot| dot.y).fold(0.0, f64::max);
        let highest = if highest > 0.0 { highest } else { 1.0 };
        let y_end = 1.08 * highest;
        let x = |value: f64| (LEFT + 8.0 + (RIGHT - LEFT - 16.0) * value / x_end).round();
        let y = |value: f64| (BOTTOM - (BOTTOM - TOP) * value / y_end).round();
        let mut path = String::new();
        for stretch in self.line.split(Option::is_none) {
            let points = stretch.iter().flatten().enumerate();
            path.extend(points.map(|(i, (a, b))| {
                format!("{}{} {}", if i == 0 { 'M' } else { 'L' }, x(*a), y(*b))
            }));
        }
        let radius = if self.dots.len() > 100 { 1.8 } else { 3.5 };
        html! {
            figure {
                figcaption { (self.title) small { (self.note) } }
                svg viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) role="img" aria-label=(self.title) {
                    @for level in [0.0, 0.5, 1.0].map(|share| share * highest) {
                        line.grid x1=(LEFT) x2=(RIGHT) y1=(y(level)) y2=(y(level)) {}
                        text x=(LEFT - 8.0) y=(y(level) + 4.0) text-anchor="end" { @if level > 0.0 { ((self.y_label)(level)) } @else { "0" } }
                    }
                    text x=(LEFT) y=(HEIGHT - 6.0) { (self.x_labels[0]) }
                    text x=(RIGHT) y=(HEIGHT - 6.0) text-anchor="end" { (self.x_labels[1]) }
                    @for (at, label) in &self.marks {
                        line.mark x1=(x(*at)) x2=(x(*at)) y1=(TOP - 6.0) y2=(BOTTOM) {}
                        text.mark x=(x(*at)) y=(TOP - 11.0) text-anchor=(if x(*at) > WIDTH / 2.0 { "end" } else { "start" }) { (format!("{label:.40}")) }
                    }
                    path.line d=(path) {}
                    @for dot in &self.dots {
                        @match dot.y {
                            Some(value) => circle cx=(x(dot.x)) cy=(y(value)) r=(radius) { title { (dot.title) } },
                            None => text.gap x=(x(dot.x)) y=(BOTTOM - 5.0) text-anchor="middle" { title { (dot.title) } (dot.sign) },
                        }
                    }
                }
            }
        }
    }
}
